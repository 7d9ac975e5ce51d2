"""Decoding sampled uploads: what each noised report says about the coordinates it was offered."""

from dataclasses import dataclass

import numpy as np

from common.arrays import Floats
from common.privacy.mechanisms.base import SignMechanism
from common.privacy.plan import Plan

_LEAST_NOISE = 0.04


@dataclass(frozen=True)
class Signs:
    """For each [user, offered coordinate]."""

    expected: Floats
    """The posterior mean of the sign."""
    chosen: Floats
    """The posterior chance that this coordinate was the one kept."""


def evidence(plan: Plan, reports: Floats) -> tuple[Floats, Floats]:
    mechanism = plan.budget.mechanism
    assert isinstance(mechanism, SignMechanism)
    # Past this a report is as good as certain, and the odds would overflow.
    return mechanism.evidence(reports, max(plan.budget.noise_multiplier, _LEAST_NOISE))


def decode(plan: Plan, reports: Floats, odds: Floats) -> Signs:
    """`odds` are each coordinate's prior odds of being kept, against nothing being kept."""
    plus, minus = (odds / 2 * np.exp(part, dtype=np.float64) for part in evidence(plan, reports))
    total = 1 + (plus + minus).sum(axis=1, keepdims=True)
    return Signs((plus - minus) / total, (plus + minus) / total)
