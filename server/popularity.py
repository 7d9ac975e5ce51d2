"""A posterior over each item's popularity, on a grid, from noised uploads alone."""

import numpy as np
from scipy.sparse import csr_array

from common.arrays import Floats, Ints
from server.shrinkage import regress

_STEPS = np.linspace(-7, 5, 64)
_SPREAD = 1.4
_OFFERS_AT_ONCE = 2**13


class Popularity:
    """Log-normal around a regression on the features. The unit is that of the guess `usual`."""

    def __init__(self, features: Floats, usual: float) -> None:
        self._features = features.astype(np.float64)
        self._prior_spreads = np.append(np.full(features.shape[1] - 1, 0.45), 1.0)
        self._grid = usual * np.exp(_STEPS - _SPREAD**2 / 2)

    def initial_state(self) -> dict[str, Floats]:
        items = len(self._features)
        return {
            "popularity_likelihood": np.zeros((items, len(_STEPS)), dtype=np.float32),
            "popularity_prior": np.zeros(items),
            "popularity": np.full(items, self._grid @ self._posterior(np.zeros(1), np.zeros(1))[0]),
            "log_popularity": np.zeros(items),
        }

    def hear_means(self, state: dict[str, Floats], means: Floats, variance: float) -> None:
        """Take in a noisy measurement of every item's popularity."""
        blurred = variance + (0.1 * self._grid) ** 2  # no sharper than the grid
        state["popularity_likelihood"] -= (
            (means[:, None] - self._grid) ** 2 / blurred + np.log(blurred)
        ) / 2

    def hear_choices(self, state: dict[str, Floats], offered: Ints, chosen: Floats) -> None:
        """Take in the posterior chances [users, m] that each offered item was the one kept.

        An item is kept with chance popularity / (1 + the offered items' total popularity).
        """
        odds = state["popularity"][offered]
        expected = odds / (1 + odds.sum(axis=1, keepdims=True))
        # Column by column: a column is one stratum, so a part touches few items.
        items = offered.T.ravel()
        # Each likelihood, 1 - chance + chance * popularity / odds, is a line in the popularity.
        lines = ([np.maximum(1 - chance, 1e-30), chance / odds] for chance in (chosen, expected))
        after, before = (np.stack(line, dtype=np.float32).T.reshape(-1, 2) for line in lines)
        points = np.stack([np.ones_like(self._grid), self._grid], dtype=np.float32)
        for first in range(0, len(items), _OFFERS_AT_ONCE):
            part = slice(first, first + _OFFERS_AT_ONCE)
            gain = after[part] @ points
            gain /= before[part] @ points
            distinct, rows = np.unique(items[part], return_inverse=True)
            adder = csr_array((np.ones(len(rows), np.float32), (rows, np.arange(len(rows)))))
            state["popularity_likelihood"][distinct] += adder @ np.log(gain, out=gain)

    def update(self, state: dict[str, Floats], steps: int) -> None:
        """Refit the regression by EM. Log popularity is centred on the typical rated item."""
        likelihood = state["popularity_likelihood"]
        weights = np.full(len(likelihood), _SPREAD**-2)
        for _ in range(steps):
            logs = self._posterior(likelihood, state["popularity_prior"]) @ _STEPS
            coefficients = regress(self._features, logs, weights, self._prior_spreads)
            state["popularity_prior"] = self._features @ coefficients
        posterior = self._posterior(likelihood, state["popularity_prior"])
        state["popularity"], logs = posterior @ self._grid, posterior @ _STEPS
        state["log_popularity"] = logs - np.average(logs, weights=state["popularity"])

    @staticmethod
    def _posterior(likelihood: Floats, prior_mean: Floats) -> Floats:
        distance = (_STEPS.astype(np.float32) - prior_mean.astype(np.float32)[:, None]) / _SPREAD
        logs = likelihood - distance**2 / 2
        chances: Floats = np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), -60))
        chances /= chances.sum(axis=1, keepdims=True)
        return chances
