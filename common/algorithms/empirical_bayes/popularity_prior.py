"""How popularity is spread over a catalogue, fitted by its marginal likelihood."""

from typing import Any

import numpy as np
from scipy.optimize import minimize

from common.arrays import Floats

USUAL_SPREAD = 1.4
"""Of log popularity."""
# Prior spreads: of a feature's effect, of the level, and of the log of the spread.
_EFFECT_DOUBT, _LEVEL_DOUBT, _SPREAD_DOUBT = 0.45, 1.5, 0.3
# The log of a dormant item's popularity over the level: its prior mean and spread, and its scatter.
_DORMANT, _DORMANT_DOUBT, _DORMANT_SPREAD = -2.0, 2.0, 1.0
LEVEL = -4
"""The level's place in a fit. The features' other effects come before it."""
# About this many items of a catalogue may have any popularity at all.
_OUTLIERS = 0.1
_ITEMS_AT_ONCE = 2**11
_LEAST_LOG = -30.0


class PopularityPrior:
    """An item is log-normal around a regression or, if dormant, around a lower level.

    `steps` are the grid's logs, less that of the guessed mean popularity. A `fit` holds the
    features' effects, of which the last is the level; the dormant level and the log of the spread,
    each against the usual; and minus the log of the share not dormant. All zeros is the guess.
    """

    def __init__(self, features: Floats, steps: Floats) -> None:
        self._features, self._steps = features, steps.astype(np.float32)
        self._powers = np.vander(self._steps, 3, increasing=True)
        self._outlier = _OUTLIERS / len(features) / len(steps)
        effects = np.full(features.shape[1] - 1, _EFFECT_DOUBT)
        doubts = [_LEVEL_DOUBT, _DORMANT_DOUBT, _SPREAD_DOUBT, np.inf]
        self._precisions = np.append(effects, doubts) ** -2.0

    def refit(self, fit: Floats, likelihood: Floats, iterations: int) -> Floats:
        """The likeliest fit, starting from `fit`. `likelihood` is [items, steps]."""
        bounds = [(-8.0, 8.0)] * (len(fit) - 3)
        bounds += [(-8.0, -_DORMANT), (-1.2, 0.8), (0.0, np.log(len(likelihood)))]
        losses = []

        def loss(trial: Floats) -> tuple[float, Floats]:
            value, slope = self._log_marginal(trial, likelihood)
            # The share that is not dormant is uniform beforehand.
            losses.append(self._precisions @ trial**2 / 2 + trial[-1] - value)
            slope -= self._precisions * trial
            slope[-1] -= 1
            return losses[-1] - losses[0], -slope  # so that the tolerance is a share of the gain

        options: Any = {"maxiter": iterations, "maxls": 8, "ftol": 1e-3}
        return minimize(loss, fit, method="L-BFGS-B", jac=True, bounds=bounds, options=options).x

    def expect(self, fit: Floats, likelihood: Floats, values: Floats) -> Floats:
        """[items, k] posterior means of `values` [steps, k]."""
        means, spread, active = self._unpacked(fit)
        columns = np.column_stack([np.ones(len(values)), values]).astype(np.float32)
        others = (1 - active) * self._dormant(fit) + self._outlier
        sums = np.empty((len(means), columns.shape[1]))
        for part in self._parts():
            chances = self._bells(means[part], spread)
            chances *= (active / (chances @ self._powers[:, :1])).astype(np.float32)
            chances += others
            sums[part] = (chances * likelihood[part]) @ columns
        return sums[:, 1:] / sums[:, :1]

    def level_log_prior(self, levels: Floats) -> Floats:
        return -((levels / _LEVEL_DOUBT) ** 2) / 2

    def _log_marginal(self, fit: Floats, likelihood: Floats) -> tuple[float, Floats]:
        """With its gradient, which is how far the evidence moves the log-normal's moments."""
        means, spread, active = self._unpacked(fit)
        before, after = np.empty((2, len(means), 3))
        dormant = self._dormant(fit)
        dormant_slope = dormant * (self._steps - dormant @ self._steps) / _DORMANT_SPREAD**2
        shapes = np.column_stack([dormant, dormant_slope, self._powers[:, 0]])
        if_dormant, if_higher, outlying = (likelihood @ shapes).astype(np.float64).T
        for part in self._parts():
            bells = self._bells(means[part], spread)
            before[part] = bells @ self._powers
            after[part] = np.multiply(bells, likelihood[part], out=bells) @ self._powers
        if_active = after[:, 0] / before[:, 0]
        marginal = active * if_active + (1 - active) * if_dormant + self._outlier * outlying
        moved = (after - before * if_active[:, None]) * (active / before[:, 0] / marginal)[:, None]
        by_mean = moved[:, 1] / spread**2
        by_spread = (moved[:, 2] - 2 * means * moved[:, 1]).sum() / spread**2
        by_dormancy = active * ((if_dormant - if_active) / marginal).sum()
        by_dormant = (1 - active) * (if_higher / marginal).sum()
        others = [by_dormant, by_spread - spread**2 * by_mean.sum(), by_dormancy + by_mean.sum()]
        slope = np.append(by_mean @ self._features, others)
        slope[LEVEL] += by_dormant
        return float(np.log(marginal).sum()), slope

    def _dormant(self, fit: Floats) -> Floats:
        """[steps] a dormant item's chances."""
        mean = fit[[LEVEL]] + fit[-3] + _DORMANT - _DORMANT_SPREAD**2 / 2
        bell = self._bells(mean, _DORMANT_SPREAD)[0]
        chances: Floats = bell / bell.sum()
        return chances

    def _unpacked(self, fit: Floats) -> tuple[Floats, float, float]:
        """The means are such that spread and dormancy leave the active items' total as it is."""
        spread = USUAL_SPREAD * float(np.exp(fit[-2]))
        means = self._features @ fit[:-3] + fit[-1] - spread**2 / 2
        return means, spread, float(np.exp(-fit[-1]))

    def _bells(self, means: Floats, spread: float) -> Floats:
        """[items, steps] normal densities, each about 1 at its highest."""
        nearest = means.clip(self._steps[0], self._steps[-1])
        terms = np.column_stack([nearest * (nearest - 2 * means), 2 * means, -np.ones(len(means))])
        logs = (terms / (2 * spread**2)).astype(np.float32) @ self._powers.T
        bells: Floats = np.exp(np.maximum(logs, _LEAST_LOG, out=logs), out=logs)
        return bells

    def _parts(self) -> list[slice]:
        """Small enough for the cache."""
        firsts = range(0, len(self._features), _ITEMS_AT_ONCE)
        return [slice(first, first + _ITEMS_AT_ONCE) for first in firsts]
