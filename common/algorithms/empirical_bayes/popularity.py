"""A posterior over each item's popularity, on a grid, from noised uploads alone."""

import numpy as np
from scipy.sparse import csr_array

from common.algorithms.empirical_bayes.popularity_prior import LEVEL, USUAL_SPREAD, PopularityPrior
from common.arrays import Floats, Ints

# Logs of popularity over the guess. The grid runs on past these, to an item that everyone rates.
NARROWEST_STEPS = np.linspace(-7, 5, 64) - USUAL_SPREAD**2 / 2
_LEVELS = np.linspace(-6, 3, 37)
_OFFERS_AT_ONCE = 2**13
_LEAST_LOG = -40.0


class Popularity:
    """The unit is that of `usual`, a guess at the mean, which may be far out."""

    def __init__(self, features: Floats, usual: float) -> None:
        self._features, self._usual = features.astype(np.float64), usual

    def initial_state(self) -> dict[str, Floats]:
        items, width = self._features.shape
        top = max(NARROWEST_STEPS[-1], -np.log(self._usual))
        return {
            "popularity_steps": np.linspace(NARROWEST_STEPS[0], top, len(NARROWEST_STEPS)),
            "popularity_likelihood": np.zeros((items, len(NARROWEST_STEPS)), dtype=np.float32),
            "popularity_fit": np.zeros(width + 3),
            "popularity": np.full(items, self._usual),
            "log_popularity": np.zeros(items),
        }

    def hear_means(
        self, state: dict[str, Floats], means: Floats, variance: float, grain: float
    ) -> None:
        """Take in a measurement of every item's popularity: a count of `grain`s, and noise.

        The noise stands as a background count of the same variance, so the whole is Poisson.
        """
        grid = self._grid(state)
        counts = np.maximum(means / grain + variance / grain**2, 0)
        logs = np.multiply.outer(counts, np.log1p(grid * grain / variance))
        logs -= grid / grain
        logs -= logs.max(axis=1, keepdims=True)
        state["popularity_likelihood"] += logs

    def hear_level(self, state: dict[str, Floats], offered: Ints, chosen: Floats) -> None:
        """Scale the guess to the first choices, which `hear_choices` reads well only near it."""
        kept, odds = chosen.sum(axis=1), state["popularity"][offered].sum(axis=1)
        fits = [
            np.log((1 - kept + ratio * kept) / (1 + ratio * odds)).sum()
            for ratio in np.exp(_LEVELS)
        ]
        level = _LEVELS[np.argmax(fits + self._prior(state).level_log_prior(_LEVELS))]
        state["popularity"] = state["popularity"] * np.exp(level)
        state["popularity_fit"][LEVEL] += level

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
        grid = self._grid(state)
        points = np.stack([np.ones_like(grid), grid], dtype=np.float32)
        for first in range(0, len(items), _OFFERS_AT_ONCE):
            part = slice(first, first + _OFFERS_AT_ONCE)
            gain = after[part] @ points
            gain /= before[part] @ points
            distinct, rows = np.unique(items[part], return_inverse=True)
            adder = csr_array((np.ones(len(rows), np.float32), (rows, np.arange(len(rows)))))
            state["popularity_likelihood"][distinct] += adder @ np.log(gain, out=gain)

    def update(self, state: dict[str, Floats], iterations: int, one_rater: float) -> None:
        """Refit the prior. `one_rater` is the popularity of an item that one user has rated.

        Log popularity is what it would be given that someone rates the item, since only then does
        it matter. It is centred on the typical rated item.
        """
        logs, prior, grid = state["popularity_likelihood"], self._prior(state), self._grid(state)
        likelihood = logs - logs.max(axis=1, keepdims=True)
        np.exp(np.maximum(likelihood, _LEAST_LOG, out=likelihood), out=likelihood)
        fit = state["popularity_fit"] = prior.refit(state["popularity_fit"], likelihood, iterations)
        values = np.column_stack([grid, grid * np.log(grid + one_rater)])
        popularity, weighted = prior.expect(fit, likelihood, values).T
        state["popularity"] = popularity.copy()
        state["log_popularity"] = weighted / popularity - weighted.sum() / popularity.sum()

    def _prior(self, state: dict[str, Floats]) -> PopularityPrior:
        return PopularityPrior(self._features, state["popularity_steps"])

    def _grid(self, state: dict[str, Floats]) -> Floats:
        grid: Floats = self._usual * np.exp(state["popularity_steps"])
        return grid
