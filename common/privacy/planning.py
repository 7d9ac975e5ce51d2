"""Choosing a plan from public numbers: the users, the catalogue's size and the budget."""

import hashlib
import math

from common.config.model import ModelSettings
from common.config.optimiser import OptimiserSettings
from common.config.privacy import DEFAULT_EPSILON
from common.config.train import TrainConfig
from common.errors import InputError
from common.privacy.accounting import default_delta
from common.privacy.budget import Budget
from common.privacy.clarity import (
    PASSES_FOR_FACTORS,
    affordable_factors,
    clearest,
    enough_passes,
    of_best_shape,
    sampled_choices,
    whole_choice,
)
from common.privacy.mechanisms.base import SignMechanism
from common.privacy.plan import Plan
from common.privacy.trust import trust_model

_MOST_PASSES = 60
_UPLOAD_CHOICES = (1, 2, 3, 4, 6, 8, 12, 16)


def make_plan(settings: TrainConfig, users: int, items: int, size: int, public_seed: int) -> Plan:
    """`size` is the model's number of parameters."""
    delta = settings.delta or default_delta(users)
    if settings.trains == "all" or settings.needs_all_trained:
        fields = _train_all(settings, users, size, delta)
    else:
        fields = _train_selected(settings, users, items, delta)
    clip = settings.clip or settings.trust.default_clip
    fields |= {"users": users, "clip": clip, "pseudo_items": settings.pseudo_items}
    key = repr((fields, settings.only(ModelSettings), settings.only(OptimiserSettings)))
    digest = hashlib.sha256(key.encode()).hexdigest()
    keys = {"public_seed": public_seed, "seed": settings.seed, "noise_key": digest}
    return Plan.model_validate(fields | keys)


def _train_all(settings: TrainConfig, users: int, size: int, delta: float) -> dict[str, object]:
    cohort = min(users, settings.cohort or max(128, users // 24))
    if settings.trust.samples_secretly:
        rate, per_pass = settings.sample_rate or cohort / users, 1
        rounds = settings.rounds or math.ceil(10 / rate)
        budget = Budget.of(settings, rounds, delta, rate)
        cohort = max(1, round(rate * users))
    else:
        passes = settings.uploads or (1 if settings.private else _MOST_PASSES)
        rounds, per_pass = _passes(settings, users, passes, math.ceil(users / cohort))
        budget = Budget.of(settings, math.ceil(rounds / per_pass), delta)
        cohort = math.ceil(users / per_pass)
    _, may_sample = _shapes(settings)
    sampled = may_sample and (settings.upload == "sampled" or not _carries_whole(settings))
    fields = {"budget": budget, "rounds": rounds, "rounds_per_pass": per_pass, "trains": "all"}
    if sampled:
        if settings.adaptive_clip:
            raise InputError("option adaptive_clip: a sampled upload is one sign, with no clip")
        return fields | {"sample_size": min(size, settings.sample_size or 60)}
    if settings.adaptive_clip:
        # As in Andrew et al. (2021), the count's noise is a twentieth of the cohort.
        weight = 10 * math.sqrt(budget.noise_variance(cohort, size)) / cohort
        return fields | {"count_weight": min(0.3, max(weight, 0.001))}
    return fields


def _passes(settings: TrainConfig, users: int, passes: int, per_pass: int) -> tuple[int, int]:
    """The rounds, and the rounds in a pass, that honour whatever the settings fix."""
    if settings.cohort:
        per_pass = math.ceil(users / settings.cohort)
    if not settings.rounds:
        return passes * per_pass, per_pass
    if not settings.cohort and (settings.uploads or settings.private):
        per_pass = math.ceil(settings.rounds / passes)
    if settings.uploads and settings.rounds > settings.uploads * per_pass:
        raise InputError(
            f"option uploads={settings.uploads}: {settings.rounds} rounds of {settings.cohort} "
            f"users need {math.ceil(settings.rounds / per_pass)}"
        )
    return settings.rounds, per_pass


def _train_selected(
    settings: TrainConfig, users: int, items: int, delta: float
) -> dict[str, object]:
    central = settings.trust.samples_secretly
    rate = settings.sample_rate or min(1.0, (settings.cohort or users) / users) if central else 1.0
    steps = [settings.rounds or PASSES_FOR_FACTORS] if central else _upload_choices(settings)
    budgets = [Budget.of(settings, count, delta, rate) for count in steps]
    whole, sampled = _shapes(settings)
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
        rounds, per_pass = _passes(settings, users, passes, per_pass)
    # Unless everyone is in each round, the curvature is heard from only some of the users.
    clarity = choice.clarity if rate == per_pass == 1 else choice.net_clarity(factors)
    curvature_share = min(0.35, max(0.03, 0.2 * (133 / max(clarity, 1)) ** 0.45))
    return {
        "budget": Budget.of(settings, math.ceil(rounds / per_pass), delta, rate),
        "rounds": rounds,
        "rounds_per_pass": per_pass,
        "trains": "selected",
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


def _shapes(settings: TrainConfig) -> tuple[bool, bool]:
    """Whether a whole upload, and whether a sampled one, may be chosen."""
    mechanism = trust_model(settings.privacy).mechanism
    wanted = settings.upload or ("sampled" if settings.sample_size else None)
    whole = _carries_whole(settings) and wanted != "sampled"
    sampled = isinstance(mechanism, SignMechanism) and wanted != "whole"
    if not (whole or sampled):
        raise InputError(f"option upload={wanted}: privacy={settings.privacy} cannot carry it")
    return whole, sampled


def _carries_whole(settings: TrainConfig) -> bool:
    mechanism = trust_model(settings.privacy).mechanism
    return not isinstance(mechanism, SignMechanism) or mechanism.carries_whole
