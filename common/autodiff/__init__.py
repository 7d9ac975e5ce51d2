"""Per-user gradients for a batch of users, with no padding and no dense table for any user.

`ragged` and `lists` hold the users' lists of rows, and `padding` turns them into dense blocks where
a product needs that. `tape` records a model's use of the rows, and `row_gradients` gives each
user's gradient from that record.
"""
