"""Reading and holding ratings, items and trust edges."""
