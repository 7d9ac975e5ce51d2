"""Shrinks each item's noisy value toward a regression on public facts (Eq. 14 and 15)."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import softmax

from common.algorithms.empirical_bayes.priors import PRIORS
from common.arrays import Floats


@dataclass(frozen=True)
class Prior:
    """A normal prior under which true values scatter around a regression."""

    coefficient_stds: Floats
    """[k, coefficients]: k alternatives, equally likely."""
    std: float
    """The standard deviation of the scatter."""
    std_width: float = 0.0
    """Unless this is 0 `std` is fitted, under a log-normal prior of this width."""
    odds: float = 1.0
    """Its weight among several priors."""


def regress(design: Floats, values: Floats, weights: Floats, prior_stds: Floats) -> Floats:
    """Return posterior mean coefficients, for values of precision `weights` and a normal prior."""
    gram = (design.T * weights) @ design + np.diag(prior_stds**-2.0)
    coefficients: Floats = np.linalg.solve(gram, (design.T * weights) @ values)
    return coefficients


def shrink(values: Floats, precision: Floats, design: Floats, *priors: Prior) -> Floats:
    """Return each item's posterior mean, averaged over `priors`. With no precision it is zero."""
    logs, means = zip(
        *(posterior(prior, values, precision, design) for prior in priors), strict=True
    )
    averaged: Floats = softmax(logs + np.log([prior.odds for prior in priors])) @ np.stack(means)
    return averaged


def posterior(
    prior: Prior, values: Floats, precision: Floats, design: Floats
) -> tuple[float, Floats]:
    """Return the log marginal likelihood and the posterior means under one prior."""
    stds = prior.coefficient_stds
    penalties = np.eye(design.shape[1]) / stds[:, None] ** 2
    log_determinants = 2 * np.log(stds).sum(axis=1)

    def fit(log_ratio: float) -> tuple[float, Floats, Floats]:
        variance = (prior.std * math.exp(log_ratio)) ** 2
        weights = precision / (1 + precision * variance)
        weighted = design.T * weights
        grams, score = weighted @ design + penalties, weighted @ values
        coefficients = np.linalg.solve(grams, score)
        logs = (coefficients @ score - np.linalg.slogdet(grams).logabsdet - log_determinants) / 2
        likelihoods = np.exp(logs - logs.max())
        deviance = (weights * values) @ values + np.log1p(precision * variance).sum()
        deviance += (log_ratio / prior.std_width) ** 2 if prior.std_width else 0
        log = logs.max() + math.log(likelihoods.mean()) - deviance / 2
        return float(log), likelihoods @ coefficients / likelihoods.sum(), variance * weights

    best = 0.0
    if prior.std_width:
        best = minimize_scalar(
            lambda trial: -fit(trial)[0],
            bounds=PRIORS.std_bounds,
            method="bounded",
            options={"xatol": PRIORS.std_tolerance},
        ).x
    log, coefficients, reliability = fit(best)
    fitted = design @ coefficients
    return log, fitted + reliability * (values - fitted)
