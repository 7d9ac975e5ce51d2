"""The server under trains=selected: it keeps of each noisy step only what the evidence supports.

It starts from a model that is as good as on-device only, and with no evidence it stays there.
Everything here works on noised uploads and public facts, and so costs no privacy.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from common.algorithms.base import Aggregate, ServerOptimiser
from common.algorithms.empirical_bayes.history import initial_history, mean_history
from common.algorithms.empirical_bayes.item_priors import (
    BIAS_SPREAD,
    COEFFICIENT_SPREAD,
    bias_priors,
    design_of,
    factor_priors,
)
from common.algorithms.empirical_bayes.popularity import NARROWEST_STEPS, Popularity
from common.algorithms.empirical_bayes.precision import typical_history
from common.algorithms.empirical_bayes.readings import (
    Reading,
    read_sampled,
    read_whole,
    user_information,
)
from common.algorithms.empirical_bayes.shrinkage import regress, shrink
from common.arrays import Floats, Ints
from common.data.features import principal_axes
from common.models.layout import ENCODER, ITEM_TABLE, Layout
from common.privacy.plan import Plan
from common.randomness import stream
from common.requests import NormAllocation

# The prior spread of a trained weight.
_WEIGHT_SPREAD = 0.2
_POPULARITY_SCALE, _MOST_POPULARITY_SPREAD = 0.17, 0.2
_GATE = "matching_gate"
# Biases of this spread gain more than the matching read-out can lose.
_COVERING_SPREAD = 0.1
_WEIGHTS_SHARE = 0.03
# Factors need histories this long on average, and get their full share from the second length.
_LEAST_HISTORY, _TELLING_HISTORY = 8, 15


class Estimator(ServerOptimiser):
    """Keeps a posterior for each item's popularity, bias and factors."""

    def __init__(
        self, plan: Plan, layout: Layout, initial: Floats, features: Floats, weight_places: Ints
    ) -> None:
        self._plan, self._layout, self._weight_places = plan, layout, weight_places
        self._features = features.astype(np.float64)
        self._bias_priors = bias_priors(self._features, tells_level=not plan.sample_size)
        self._factor_priors = factor_priors(self._features)
        items = len(features)
        history = typical_history(items)
        # A whole upload spreads its norm over the user's items; a sampled one counts them.
        per_rating = 1.0 if plan.sample_size else history ** (-1 / plan.budget.norm)
        self._popularity = Popularity(features, per_rating * history / items)
        table = np.zeros((items, 1 + plan.factors))
        self._state = (
            self._popularity.initial_state()
            | initial_history()
            | {
                "parameters": initial.copy(),
                "table": table,
                "evidence": table.copy(),
                "precision": table.copy(),
                "noise": table.copy(),
                "sampling": table.copy(),
                "weight_precision": np.full(len(weight_places), _WEIGHT_SPREAD**-2),
                "curvature_heard": np.zeros(()),
            }
        )
        layout.views(self.state["parameters"])[ITEM_TABLE][:] = 0
        self._full_gate = layout.views(initial).get(_GATE, np.zeros(0)).copy()
        self._write_gate()

    @property
    def state(self) -> dict[str, NDArray[Any]]:
        return self._state

    @state.setter
    def state(self, stored: dict[str, NDArray[Any]]) -> None:
        """What a checkpoint lacks starts afresh. One with no grid of its own used the narrowest."""
        self._state = self._state | {"popularity_steps": NARROWEST_STEPS} | stored

    def allocation(self) -> NormAllocation:
        """Curvature comes first, since steps are divided by it. Factors wait for rough biases."""
        wanted = self._plan.curvature_rounds - float(self.state["curvature_heard"])
        curvature = min(1.0, wanted) if wanted > 1e-9 else 0.0
        if not self.state["table"][:, 1:].any():
            return NormAllocation(curvature=curvature, bias=1 - curvature)
        weights = _WEIGHTS_SHARE if len(self._weight_places) else 0.0
        left = max(0.0, 1 - curvature - weights)
        # A handful of ratings says little of a user's tastes, and then biases repay more.
        bias = left / (
            1 + self._plan.factors * min(1.0, self._mean_history() / _TELLING_HISTORY) ** 2
        )
        return NormAllocation(curvature=curvature, bias=bias, factors=left - bias, weights=weights)

    def broadcast(self) -> dict[str, Floats]:
        weights = self._item_weights()
        return super().broadcast() | ({} if weights is None else {"item_weights": weights})

    def _item_weights(self) -> Floats | None:
        """Popular items are heard well anyway, so users spend more of their norm on the rest."""
        if self._plan.sample_size or self._plan.budget.norm == 1 or self.allocation().curvature:
            return None
        popularity = self.state["popularity"]
        relative = popularity / np.average(popularity, weights=popularity)
        item_weights: Floats = ((relative + 0.15) ** -0.35).astype(np.float32)
        return item_weights

    def step(self, aggregate: Aggregate) -> None:
        state, shares = self.state, aggregate.request.allocation
        if aggregate.users is None:
            table, weights = read_whole(aggregate, state, self._popularity, self._item_weights())
        else:
            table, weights = read_sampled(
                aggregate, state, self._popularity, len(self._weight_places)
            )
        state["curvature_heard"] += shares.curvature
        self._accumulate(table, aggregate)
        if shares.bias:
            self._estimate(1 + self._plan.factors if shares.factors else 1)
        if shares.bias and not shares.factors and self._mean_history() >= _LEAST_HISTORY:
            self._start_factors()
        self._write_table()
        if not shares.weights:
            self._write_gate()
        state["weight_precision"] += weights.precision
        state["parameters"][self._weight_places] += weights.pull / state["weight_precision"]

    def _accumulate(self, reading: Reading, aggregate: Aggregate) -> None:
        """Average the rounds' targets. Old ones for factors fade, since users re-adapt to them."""
        state = self.state
        kept = np.array([1.0, *[max(0.0, 1 - 2 / self._plan.rounds)] * self._plan.factors])
        # Beside the noise, a round errs by who was in it. A sampled reading has counted that.
        unheard = (
            0.0 if self._plan.sample_size else max(0.0, 1 - aggregate.count / self._plan.users)
        )
        chance = unheard / (aggregate.count * user_information(self._plan, state))
        trust = 1 / (1 + reading.precision * chance)
        weights = trust * reading.precision
        targets = weights * state["table"] + trust * reading.pull
        state["evidence"] = kept * state["evidence"] + targets
        state["precision"] = kept * state["precision"] + weights
        state["noise"] = kept**2 * state["noise"] + trust * weights
        if unheard:
            state["sampling"] = kept**2 * state["sampling"] + weights**2 / aggregate.count

    def _estimate(self, columns: int) -> None:
        state, information = self.state, user_information(self._plan, self.state)
        design = design_of(self._features, state["log_popularity"])
        for column in range(columns):
            total = state["precision"][:, column] + 1e-30
            # However often they upload, there are only so many users.
            per_user = np.maximum(state["sampling"][:, column] / total**2, 1 / self._plan.users)
            variance = (state["noise"][:, column] + 1e-30) / total**2
            variance += per_user / information[:, column]
            targets = state["evidence"][:, column] / total
            priors = self._factor_priors if column else self._bias_priors
            state["table"][:, column] = shrink(targets, 1 / variance, design, *priors)
        # A shift common to all items is the usual rating, which only whole uploads' biases tell:
        # the largest errors, which sampled uploads keep, lean one way.
        centred = state["table"][:, 0 if self._plan.sample_size else 1 :]
        centred -= state["popularity"] @ centred / state["popularity"].sum()

    def _mean_history(self) -> float:
        return mean_history(self._plan, self.state)

    def _spread(self, values: Floats) -> float:
        """The standard deviation over ratings."""
        return float(np.sqrt(np.cov(values, aweights=self.state["popularity"], ddof=0)))

    def _popularity_column(self) -> Floats:
        """A long tail must not make this an input that users' few ratings overfit."""
        column: Floats = _POPULARITY_SCALE * self.state["log_popularity"]
        return column / max(1.0, self._spread(column) / _MOST_POPULARITY_SPREAD)

    def _write_gate(self) -> None:
        """The read-out is a bet that features tell tastes. Half waits for a gain to cover it."""
        won = min(1.0, (self._spread(self.state["table"][:, 0]) / _COVERING_SPREAD) ** 2)
        if len(self._full_gate):
            self._layout.views(self.state["parameters"])[_GATE][:] = self._full_gate * (1 + won) / 2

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
            values = np.column_stack([values, self._popularity_column()])
        # The weights add up to the items' effective number, which a few popular ones make small.
        popularity = state["popularity"]
        weights = popularity * popularity.sum() / (popularity @ popularity) / BIAS_SPREAD**2
        spreads = np.full(self._features.shape[1], COEFFICIENT_SPREAD / 2)
        spreads[-1] = 10.0  # A new item shares whatever all the rated ones have in common.
        coefficients = regress(self._features, values, weights, spreads)
        views[ENCODER][:, columns] = coefficients
        views[ITEM_TABLE][:, columns] = values - self._features @ coefficients
