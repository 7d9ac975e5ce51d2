"""From noise to epsilon and back."""

from typing import Any

from common.config.privacy import BudgetSettings
from common.errors import InputError
from common.privacy.budget import Budget
from common.privacy.trust import trust_class

DEFAULT_DELTA = 1e-5


def epsilon(privacy: str = "laplace", **options: Any) -> dict[str, Any]:
    """Give `noise_multiplier` or `epsilon`, and `uploads` or else `rounds` and `sample_rate`.

    The answer has `epsilon` (None for no guarantee), `delta`, `noise_multiplier` and more.
    """
    values = {key: value for key, value in options.items() if value is not None}
    secret = trust_class(privacy).samples_secretly
    # A server that sees who took part gains nothing from sampling, so every round may count.
    rate = values.pop("sample_rate", None) if not secret else None
    if secret and "uploads" in values and "rounds" not in values:
        values["rounds"] = values.pop("uploads")
    settings = BudgetSettings.build(values | {"privacy": privacy})
    if rate is not None:
        BudgetSettings.build({"privacy": "central", "sample_rate": rate})
    if settings.private and settings.epsilon is None and settings.noise_multiplier is None:
        raise InputError("give --noise-multiplier or --epsilon")
    if settings.uploads and settings.rounds:
        raise InputError("give --uploads, or --rounds with --sample-rate, not both")
    steps = settings.uploads or settings.rounds or 1
    budget = Budget.of(settings, steps, settings.delta or DEFAULT_DELTA, settings.sample_rate or 1)
    left_out = {"unit", "public", "item_columns", "sampler", "releasable", "unreleasable_because"}
    answer = budget.statement().model_dump(exclude=left_out)
    if rate is not None and budget.guaranteed:
        answer["note"] = f"sampling does not amplify local privacy: {steps} uploads were counted"
    return answer
