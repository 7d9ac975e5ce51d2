"""Estimates how many ratings a user has, from the noised uploads (Eq. 8)."""

import math

import numpy as np

from common.algorithms.empirical_bayes.precision import typical_history
from common.algorithms.empirical_bayes.priors import PRIORS
from common.arrays import Floats
from common.privacy.plan import Plan

# A checkpoint's keys for the posterior of users' mean of one over the root of a history's length.
_MEAN, _PRECISION = "brevity", "brevity_precision"


def initial_history() -> dict[str, Floats]:
    """Return this module's part of the estimator's state, before any upload."""
    return {
        _MEAN: np.array(PRIORS.inverse_root_history),
        _PRECISION: np.array(PRIORS.inverse_root_history_std**-2),
    }


def observe_history(state: dict[str, Floats], mean: float, variance: float) -> None:
    """Update `state` with a noisy mean of one over the root of each user's number of ratings."""
    state[_PRECISION] += 1 / variance
    state[_MEAN] += (mean - state[_MEAN]) / variance / state[_PRECISION]


def rated_in_sample(plan: Plan, state: dict[str, Floats]) -> float:
    """Estimate how many of the items offered a user has rated, from the odds that any is kept.

    The count is taken to be negative binomial.
    """
    odds = plan.sample_size * float(state["popularity"].mean())
    return PRIORS.activity_shape * math.expm1(math.log1p(odds) / PRIORS.activity_shape)


def mean_history(plan: Plan, state: dict[str, Floats]) -> float:
    """Estimate a user's number of ratings.

    The total popularity tells it, except under L1, where that is 1 whatever the histories.
    """
    total = float(state["popularity"].sum())
    if plan.sample_size:
        return rated_in_sample(plan, state) * len(state["popularity"]) / plan.sample_size
    if plan.budget.norm == 2:
        return total**2
    if not plan.tells_history:
        return typical_history(len(state["popularity"]))
    return 1 / (max(float(state[_MEAN]), 0) ** 2 + 1 / float(state[_PRECISION]))
