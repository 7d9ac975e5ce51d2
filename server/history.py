"""How many ratings a user has, as far as the noised uploads tell."""

import numpy as np

from common.arrays import Floats
from common.privacy.clarity import typical_history
from common.privacy.plan import Plan

# Before any evidence, of one over the root of a history's length.
_USUAL_BREVITY, _BREVITY_SPREAD = 0.3, 0.3


def initial_history() -> dict[str, Floats]:
    return {"brevity": np.array(_USUAL_BREVITY), "brevity_precision": np.array(_BREVITY_SPREAD**-2)}


def hear_brevity(state: dict[str, Floats], mean: float, variance: float) -> None:
    """Take in the users' mean of one over the root of their history's length."""
    state["brevity_precision"] += 1 / variance
    state["brevity"] += (mean - state["brevity"]) / variance / state["brevity_precision"]


def mean_history(plan: Plan, state: dict[str, Floats]) -> float:
    """From the total popularity, except under L1, where that is 1 whatever the histories."""
    total = float(state["popularity"].sum())
    if plan.sample_size:
        return total
    if plan.budget.norm == 2:
        return total**2
    if not plan.tells_history:
        return typical_history(len(state["popularity"]))
    return float(max(state["brevity"], 0) ** 2 + 1 / state["brevity_precision"]) ** -1
