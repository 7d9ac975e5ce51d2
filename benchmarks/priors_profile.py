"""Profiles a constant: the suite's validation RMSE at half, at double and without its term."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any, get_type_hints
from unittest import mock

import numpy as np

from benchmarks.priors_suite import SUITE, Case, changed, plan_of, validation_rmse
from common.algorithms.empirical_bayes.priors import PRIORS, Priors
from common.arrays import Floats

FITTED = [
    name
    for name, hint in get_type_hints(Priors, include_extras=True).items()
    if hint.__metadata__ == ("fitted",)
]
DROPPED: dict[str, Any] = {
    **dict.fromkeys(("weights_share", "item_weight_power", "selection_gain_growth"), 0.0),
    **dict.fromkeys(("bias_std_width", "factor_std_width"), 0.0),
    **dict.fromkeys(("overfit_by_raters", "overfit_by_history", "forgetting"), 0.0),
    **dict.fromkeys(("min_factor_history", "initial_factor_scale", "gate_withheld"), 0.0),
    **dict.fromkeys(("popularity_input_scale", "planned_selection_gain"), 0.0),
    **dict.fromkeys(("upload_cost", "curvature_power"), 0.0),
    **dict.fromkeys(("history_share", "selection_error"), 1e-6),
    **dict.fromkeys(("full_factor_history", "square_std", "coefficient_std"), 1e-6),
    **dict.fromkeys(("popularity_std_width", "popularity_effect_std"), 1e-2),
    **dict.fromkeys(("l1_factor_discount", "whole_margin", "min_factors", "items_per_factor"), 1),
    "max_feature_variance": math.inf,
    "max_popularity_input_std": math.inf,
    "activity_shape": 1e6,
    "spike_odds": 1e-300,
    "effect_scales": (1.0,),
    "level_stds": (0.15,),
    "curvature_bounds": (0.0, 1.0),
}
"""The value that takes a constant's term out, where the algorithm can do without one."""


@dataclass(frozen=True)
class Trial:
    """A constant's value, and the RMSE [cases, seeds] that it adds to that of the value in use."""

    value: Any
    losses: Floats

    @property
    def mean(self) -> float:
        return float(self.losses.mean())

    @property
    def standard_error(self) -> float:
        """Of `mean`, over paired seeds. The cases are fixed, and so add nothing to it."""
        cases, seeds = self.losses.shape
        return math.sqrt(self.losses.var(axis=1, ddof=1).sum() / seeds) / cases


def scaled(value: Any, factor: float) -> Any:
    """Multiply a constant, keeping its type."""
    if isinstance(value, tuple):
        return tuple(scaled(each, factor) for each in value)
    return math.ceil(value * factor) if isinstance(value, int) else value * factor


def profile(name: str, seeds: int, suite: tuple[Case, ...] = SUITE) -> list[Trial]:
    """Try half the value, double it and, if it has one, the value that drops its term."""
    values = [scaled(getattr(PRIORS, name), factor) for factor in (0.5, 2)]
    values += [DROPPED[name]] if name in DROPPED else []
    return [
        Trial(value, np.array([_losses(case, seeds, name, value) for case in suite]))
        for value in values
    ]


def _losses(case: Case, seeds: int, name: str, value: Any) -> list[float]:
    """A value that changes nothing at all under the first seed is not tried under the others."""
    first = _loss(case, 0, name, value)
    return [first, *(_loss(case, seed, name, value) if first else 0 for seed in range(1, seeds))]


def _loss(case: Case, seed: int, name: str, value: Any) -> float:
    """A run with the same plan, which never reads the constant, need not be made again."""
    plan, (rmse, read) = plan_of(case, seed), _baseline(case, seed)
    with changed(**{name: value}):
        other = plan_of(case, seed)
        if other == plan and name not in read:
            return 0.0
        return validation_rmse(case, seed, other) - rmse


@cache
def _baseline(case: Case, seed: int) -> tuple[float, set[str]]:
    """Return the RMSE with the values in use, and the names of the constants that it read."""
    plan, read = plan_of(case, seed), set()

    def recording(priors: Priors, name: str) -> Any:
        read.add(name)
        return object.__getattribute__(priors, name)

    with mock.patch.object(Priors, "__getattribute__", recording):
        return validation_rmse(case, seed, plan), read
