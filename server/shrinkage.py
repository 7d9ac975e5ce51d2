"""Empirical Bayes: noisy values for each item, shrunk toward a regression on public facts."""

import math

import numpy as np
from scipy.optimize import minimize_scalar

from common.arrays import Floats


def regress(design: Floats, values: Floats, weights: Floats, prior_spreads: Floats) -> Floats:
    """Posterior mean coefficients, for values of precision `weights` and a normal prior."""
    gram = (design.T * weights) @ design + np.diag(prior_spreads**-2.0)
    coefficients: Floats = np.linalg.solve(gram, (design.T * weights) @ values)
    return coefficients


def shrink(
    values: Floats,
    precision: Floats,
    design: Floats,
    prior_spreads: Floats,
    usual_spread: float,
    doubt: float,
) -> Floats:
    """The posterior mean of each item's true value.

    True values scatter around the regression. Their spread is fitted, under a log-normal prior
    around `usual_spread` of width `doubt`. With no precision at all, the answer is zero.
    """

    def fit(log_ratio: float) -> tuple[float, Floats]:
        variance = (usual_spread * math.exp(log_ratio)) ** 2
        weights = precision / (1 + precision * variance)
        gram = (design.T * weights) @ design + np.diag(prior_spreads**-2.0)
        fitted = design @ np.linalg.solve(gram, design.T @ (weights * values))
        deviance = (
            (weights * values) @ (values - fitted)
            + np.log1p(precision * variance).sum()
            + np.linalg.slogdet(gram).logabsdet
            + (log_ratio / doubt) ** 2
        )
        return float(deviance), fitted + variance * weights * (values - fitted)

    best = minimize_scalar(
        lambda log_ratio: fit(log_ratio)[0],
        bounds=(-3, 1),
        method="bounded",
        options={"xatol": 0.05},
    )
    return fit(best.x)[1]
