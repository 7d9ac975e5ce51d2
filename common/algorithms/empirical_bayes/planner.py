"""Choosing the rounds, the upload's shape and the number of factors from public numbers."""

import math

from common.algorithms.empirical_bayes.precision import (
    PASSES_FOR_FACTORS,
    affordable_factors,
    clearest,
    enough_passes,
    of_best_shape,
    sampled_choices,
    whole_choice,
)
from common.algorithms.scheduling import honoured_rounds, upload_shapes
from common.config.privacy import DEFAULT_EPSILON
from common.config.train import TrainConfig
from common.privacy.budget import Budget

_UPLOAD_CHOICES = (1, 2, 3, 4, 6, 8, 12, 16)


def schedule(settings: TrainConfig, users: int, items: int, delta: float) -> dict[str, object]:
    central = settings.trust.samples_secretly
    rate = settings.sample_rate or min(1.0, (settings.cohort or users) / users) if central else 1.0
    steps = [settings.rounds or PASSES_FOR_FACTORS] if central else _upload_choices(settings)
    budgets = [Budget.of(settings, count, delta, rate) for count in steps]
    whole, sampled = upload_shapes(settings)
    choices = [whole_choice(budget, users, items) for budget in budgets if whole]
    for budget in budgets if sampled else []:
        choices += sampled_choices(budget, users, items, settings.sample_size)
    choices, factors = of_best_shape(choices), settings.factors
    if factors is None:
        factors = affordable_factors(choices, most=min(settings.dim - 1, items // 8))
    choice = clearest(choices, factors)
    if central:
        rounds, per_pass = settings.rounds or (10 if factors else 5), 1
    else:
        passes = choice.budget.steps
        per_pass = min(users, math.ceil((24 if factors else 6) / passes))
        if passes >= enough_passes(factors) and not choice.sample_size:
            per_pass = 1
        rounds, per_pass = honoured_rounds(settings, users, passes, per_pass)
    # Unless everyone is in each round, the curvature is heard from only some of the users.
    clarity = choice.clarity if rate == per_pass == 1 else choice.net_clarity(factors)
    curvature_share = min(0.35, max(0.03, 0.2 * (133 / max(clarity, 1)) ** 0.45))
    return {
        "budget": Budget.of(settings, math.ceil(rounds / per_pass), delta, rate),
        "rounds": rounds,
        "rounds_per_pass": per_pass,
        "sample_size": choice.sample_size,
        "factors": factors,
        "trains_weights": factors > 0,
        "curvature_rounds": 0.0 if choice.sample_size else curvature_share * rounds,
        "tells_history": choice.whole_in_l1,
    }


def _upload_choices(settings: TrainConfig) -> list[int]:
    """With a given noise each further upload would add to epsilon, unless there is no noise."""
    if settings.uploads or settings.noise_multiplier:
        return [settings.uploads or 1]
    epsilon = math.inf if settings.noise_multiplier == 0 else settings.epsilon or DEFAULT_EPSILON
    most = min(1 + epsilon / 4, settings.rounds or math.inf)
    return [count for count in _UPLOAD_CHOICES if count <= most]
