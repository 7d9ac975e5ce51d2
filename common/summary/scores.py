"""The fields in which a simulated training run is scored."""

from typing import Literal, NotRequired, TypedDict


class RatingScores(TypedDict, total=False):
    """One model's scores on some test ratings.

    The 95% intervals treat a user as one observation. A value is null where there are too few
    ratings or users to tell.
    """

    count: int
    """The number of test ratings."""
    users: int
    """The number of users whose ratings they are."""
    rmse: float | None
    """The root mean squared error, on the scale of the ratings."""
    rmse_low: float | None
    """The lower end of its interval."""
    rmse_high: float | None
    """The upper end of its interval."""
    mae: float | None
    """The mean absolute error."""
    mae_low: float | None
    """The lower end of its interval."""
    mae_high: float | None
    """The upper end of its interval."""
    ndcg: float | None
    """NDCG@10 among each user's own test items, as a mean over users."""
    ndcg_low: float | None
    """The lower end of its interval."""
    ndcg_high: float | None
    """The upper end of its interval."""
    ndcg_users: int
    """The number of users behind `ndcg`, who each have at least two test ratings."""


ScoresByModel = dict[str, RatingScores]


class RoundedScores(TypedDict):
    """The scores when each prediction is rounded to a rating that occurs in the training data."""

    shift: float
    """What was added before rounding, chosen by the MAE on the validation ratings."""
    scenarios: dict[str, ScoresByModel]
    """The scores by scenario, and then by `model`, a reference's name or `user-median`."""


class FederationVerdict(TypedDict):
    """Whether federation was worth it, by paired tests over the test users."""

    outcome: Literal["helped", "nothing", "worse"]
    """It `helped` if the model beats both on-device only and itself before any upload. It was
    `worse` if the model is behind on-device only."""
    helped: bool
    """Whether the outcome is `helped`."""
    on_device_rmse: NotRequired[float]
    """The RMSE of on-device only. Absent in format version 1, which made only the other test."""
    untrained_rmse: float
    """The RMSE of the same model before any upload."""


class Evaluation(TypedDict):
    """The test scores of a simulated training run."""

    metrics: RatingScores
    """The model's scores on all test ratings. It is empty if there are none."""
    references: ScoresByModel
    """The same scores of `user-mean`, `on-device` and `biases`."""
    scenarios: dict[str, ScoresByModel]
    """The scores by cold-start scenario, and then by `model` or a reference's name. It is empty
    unless the split is `scenarios` or `melu`."""
    by_history: dict[str, ScoresByModel]
    """The same by the length of the user's history, in bands such as `10-19`."""
    untrained_weights: NotRequired[list[str]]
    """The weights that are just as they began. Absent in format version 1."""
    rounded: NotRequired[RoundedScores]
    """The scores of rounded predictions. Only under the split `melu`."""
    federation: NotRequired[FederationVerdict]
    """Whether the uploads helped. Only for a federated method that has test ratings."""
