"""The server under trains=selected: it keeps of each noisy step only what the evidence supports.

It starts from a model that is as good as on-device only, and with no evidence it stays there.
Everything here works on noised uploads and public facts, and so costs no privacy.
"""

import numpy as np

from common.arrays import Floats, Ints
from common.data.features import principal_axes
from common.models.layout import ENCODER, ITEM_TABLE, Layout
from common.privacy.plan import Plan
from common.privacy.planning import typical_history
from common.randomness import stream
from common.requests import Shares
from server.learner import Heard, Learner
from server.popularity import Popularity
from server.readings import BIAS_SLOPE, FACTOR_SLOPE, Reading, read_sampled, read_whole
from server.shrinkage import regress, shrink

# Prior spreads, in model units.
_BIAS_SPREAD, _FACTOR_SPREAD, _WEIGHT_SPREAD, _COEFFICIENT_SPREAD = 0.35, 0.25, 0.2, 0.15
_POPULARITY_SCALE = 0.17
_WEIGHTS_SHARE = 0.03
# Factors need histories this long on average, and get their full share from the second length.
_LEAST_HISTORY, _TELLING_HISTORY = 8, 15


class Posterior(Learner):
    def __init__(
        self, plan: Plan, layout: Layout, initial: Floats, features: Floats, weight_places: Ints
    ) -> None:
        self._plan, self._layout, self._weight_places = plan, layout, weight_places
        self._features = features.astype(np.float64)
        items = len(features)
        self._history = typical_history(items)
        # A whole upload spreads its norm over the user's items; a sampled one counts them.
        per_rating = 1.0 if plan.sample_size else self._history ** (-1 / plan.budget.norm)
        self._popularity = Popularity(features, per_rating * self._history / items)
        table = np.zeros((items, 1 + plan.factors))
        self.state = self._popularity.initial_state() | {
            "parameters": initial.copy(),
            "table": table,
            "evidence": table.copy(),
            "precision": table.copy(),
            "noise": table.copy(),
            "weight_precision": np.full(len(weight_places), _WEIGHT_SPREAD**-2),
            "curvature_heard": np.zeros(()),
            "uploads": np.zeros(()),
        }
        layout.views(self.state["parameters"])[ITEM_TABLE][:] = 0

    def shares(self) -> Shares:
        """Curvature comes first, since steps are divided by it. Factors wait for rough biases."""
        wanted = self._plan.curvature_rounds - float(self.state["curvature_heard"])
        curvature = min(1.0, wanted) if wanted > 1e-9 else 0.0
        if not self.state["table"][:, 1:].any():
            return Shares(curvature=curvature, bias=1 - curvature)
        weights = _WEIGHTS_SHARE if len(self._weight_places) else 0.0
        left = max(0.0, 1 - curvature - weights)
        # A handful of ratings says little of a user's tastes, and then biases repay more.
        bias = left / (
            1 + self._plan.factors * min(1.0, self._mean_history() / _TELLING_HISTORY) ** 2
        )
        return Shares(curvature=curvature, bias=bias, factors=left - bias, weights=weights)

    def emphasis(self) -> Floats | None:
        """Popular items are heard well anyway, so users spend more of their norm on the rest."""
        if self._plan.sample_size or self._plan.budget.norm == 1 or self.shares().curvature:
            return None
        popularity = self.state["popularity"]
        relative = popularity / np.average(popularity, weights=popularity)
        emphasis: Floats = ((relative + 0.15) ** -0.35).astype(np.float32)
        return emphasis

    def learn(self, heard: Heard) -> None:
        state, shares = self.state, heard.request.shares
        if heard.users is None:
            table, weights = read_whole(heard, state, self._popularity, self.emphasis())
        else:
            table, weights = read_sampled(heard, state, self._popularity, len(self._weight_places))
        state["curvature_heard"] += shares.curvature
        state["uploads"] += heard.count if shares.bias else 0
        self._accumulate(table)
        self._estimate(1 + self._plan.factors if shares.factors else 1)
        if shares.bias and not shares.factors and self._mean_history() >= _LEAST_HISTORY:
            self._start_factors()
        self._write_table()
        state["weight_precision"] += weights.precision
        state["parameters"][self._weight_places] += weights.pull / state["weight_precision"]

    def _accumulate(self, reading: Reading) -> None:
        """Average the rounds' targets. Old ones for factors fade, since users re-adapt to them."""
        state = self.state
        kept = np.array([1.0, *[max(0.0, 1 - 2 / self._plan.rounds)] * self._plan.factors])
        targets = reading.precision * state["table"] + reading.pull
        state["evidence"] = kept * state["evidence"] + targets
        state["precision"] = kept * state["precision"] + reading.precision
        state["noise"] = kept**2 * state["noise"] + reading.precision

    def _estimate(self, columns: int) -> None:
        state, logs = self.state, self.state["log_popularity"]
        design = np.column_stack([self._features, logs, logs**2])
        spreads = np.append(np.full(design.shape[1] - 1, _COEFFICIENT_SPREAD), 0.03)
        for column in range(columns):
            total = state["precision"][:, column] + 1e-30
            slope = FACTOR_SLOPE if column else BIAS_SLOPE
            # However often they upload, an item has only so many raters.
            variance = (state["noise"][:, column] + 1e-30) / total**2 + 1 / (
                self._raters() * slope**2 + 1e-30
            )
            targets = state["evidence"][:, column] / total
            prior = (2 * spreads, _FACTOR_SPREAD, 1.0) if column else (spreads, _BIAS_SPREAD, 0.3)
            state["table"][:, column] = shrink(targets, 1 / variance, design, *prior)
        # A shift common to all items is the usual rating, which only whole uploads' biases tell:
        # the largest errors, which sampled uploads keep, lean one way.
        centred = state["table"][:, 0 if self._plan.sample_size else 1 :]
        centred -= state["popularity"] @ centred / state["popularity"].sum()

    def _mean_history(self) -> float:
        """From the popularity, where that tells. Under L1 it sums to 1 whatever the histories."""
        total = float(self.state["popularity"].sum())
        if self._plan.sample_size:
            return total
        return total**2 if self._plan.budget.norm == 2 else self._history

    def _raters(self) -> Floats:
        popularity = self.state["popularity"]
        ratings = min(self._plan.users, float(self.state["uploads"])) * self._mean_history()
        raters: Floats = ratings * popularity / popularity.sum()
        return raters

    def _start_factors(self) -> None:
        """Factors start near the features' principal components, which real tastes resemble."""
        factors = self.state["table"][:, 1:]
        components = self._features @ principal_axes(self._features, factors.shape[1])
        factors[:] = 0.05 * stream(self._plan.public_seed, "factors").normal(size=factors.shape)
        factors[:, : components.shape[1]] += 0.3 * components

    def _write_table(self) -> None:
        """The encoder takes the part of each column that features explain, to serve new items."""
        state = self.state
        views = self._layout.views(state["parameters"])
        columns = list(range(state["table"].shape[1]))
        values = state["table"]
        if len(columns) < views[ITEM_TABLE].shape[1]:
            columns.append(-1)
            values = np.column_stack([values, _POPULARITY_SCALE * state["log_popularity"]])
        weights = state["popularity"] / state["popularity"].mean() / _BIAS_SPREAD**2
        spreads = np.full(self._features.shape[1], _COEFFICIENT_SPREAD / 2)
        spreads[-1] = 10.0  # A new item shares whatever all the rated ones have in common.
        coefficients = regress(self._features, values, weights, spreads)
        views[ENCODER][:, columns] = coefficients
        views[ITEM_TABLE][:, columns] = values - self._features @ coefficients
