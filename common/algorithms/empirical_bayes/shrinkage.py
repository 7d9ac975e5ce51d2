"""Empirical Bayes: noisy values for each item, shrunk toward a regression on public facts."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import softmax

from common.arrays import Floats


@dataclass(frozen=True)
class Prior:
    """True values scatter around a regression."""

    coefficient_spreads: Floats
    """[k, coefficients]: k alternatives, equally likely."""
    spread: float
    """Of the scatter."""
    doubt: float = 0.0
    """Unless this is 0 the spread is fitted, under a log-normal prior of this width."""
    chance: float = 1.0
    """Its weight among several priors."""


def regress(design: Floats, values: Floats, weights: Floats, prior_spreads: Floats) -> Floats:
    """Posterior mean coefficients, for values of precision `weights` and a normal prior."""
    gram = (design.T * weights) @ design + np.diag(prior_spreads**-2.0)
    coefficients: Floats = np.linalg.solve(gram, (design.T * weights) @ values)
    return coefficients


def shrink(values: Floats, precision: Floats, design: Floats, *priors: Prior) -> Floats:
    """The posterior mean of each item's true value. With no precision at all, it is zero."""
    logs, means = zip(*(_under(prior, values, precision, design) for prior in priors), strict=True)
    averaged: Floats = softmax(logs + np.log([prior.chance for prior in priors])) @ np.stack(means)
    return averaged


def _under(prior: Prior, values: Floats, precision: Floats, design: Floats) -> tuple[float, Floats]:
    """The log of the marginal likelihood, and the posterior means."""
    spreads = prior.coefficient_spreads
    penalties = np.eye(design.shape[1]) / spreads[:, None] ** 2
    volumes = 2 * np.log(spreads).sum(axis=1)

    def fit(log_ratio: float) -> tuple[float, Floats, Floats]:
        variance = (prior.spread * math.exp(log_ratio)) ** 2
        weights = precision / (1 + precision * variance)
        weighted = design.T * weights
        grams, pull = weighted @ design + penalties, weighted @ values
        coefficients = np.linalg.solve(grams, pull)
        logs = (coefficients @ pull - np.linalg.slogdet(grams).logabsdet - volumes) / 2
        chances = np.exp(logs - logs.max())
        deviance = (weights * values) @ values + np.log1p(precision * variance).sum()
        deviance += (log_ratio / prior.doubt) ** 2 if prior.doubt else 0
        log = logs.max() + math.log(chances.mean()) - deviance / 2
        return float(log), chances @ coefficients / chances.sum(), variance * weights

    best = 0.0
    if prior.doubt:
        best = minimize_scalar(
            lambda trial: -fit(trial)[0], bounds=(-3, 1), method="bounded", options={"xatol": 0.05}
        ).x
    log, coefficients, trust = fit(best)
    fitted = design @ coefficients
    return log, fitted + trust * (values - fitted)
