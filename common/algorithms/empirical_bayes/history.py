"""How many ratings a user has, as far as the noised uploads tell."""

import math

import numpy as np

from common.algorithms.empirical_bayes.precision import typical_history
from common.arrays import Floats
from common.privacy.plan import Plan

# Before any evidence, of one over the root of a history's length.
_USUAL_BREVITY, _BREVITY_SPREAD = 0.3, 0.3
# The squared mean of users' activity over its variance.
_EVENNESS = 5.0


def initial_history() -> dict[str, Floats]:
    return {"brevity": np.array(_USUAL_BREVITY), "brevity_precision": np.array(_BREVITY_SPREAD**-2)}


def hear_brevity(state: dict[str, Floats], mean: float, variance: float) -> None:
    """Take in the users' mean of one over the root of their history's length."""
    state["brevity_precision"] += 1 / variance
    state["brevity"] += (mean - state["brevity"]) / variance / state["brevity_precision"]


def rated_in_sample(plan: Plan, state: dict[str, Floats]) -> float:
    """How many of the items offered a user has rated, from the odds that any of them is kept.

    The count is taken to be negative binomial.
    """
    odds = plan.sample_size * float(state["popularity"].mean())
    return _EVENNESS * math.expm1(math.log1p(odds) / _EVENNESS)


def mean_history(plan: Plan, state: dict[str, Floats]) -> float:
    """From the total popularity, except under L1, where that is 1 whatever the histories."""
    total = float(state["popularity"].sum())
    if plan.sample_size:
        return rated_in_sample(plan, state) * len(state["popularity"]) / plan.sample_size
    if plan.budget.norm == 2:
        return total**2
    if not plan.tells_history:
        return typical_history(len(state["popularity"]))
    return 1 / (max(float(state["brevity"]), 0) ** 2 + 1 / float(state["brevity_precision"]))
