"""What the server asks of a round, and the public draws that both sides derive from it."""

from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from common.arrays import Floats, Ints
from common.config.model import ModelSettings
from common.models.base import Recommender
from common.models.layout import ITEM_TABLE, Layout
from common.privacy.plan import Plan
from common.randomness import keyed_uniform, stream

CURVATURE, BIAS, FACTORS = 0, 1, 2
"""Where each part begins in an item's row of a whole, selected upload."""
WEIGHTS = -1
"""In place of a column: this user's sampled upload is about theta 2."""
HISTORY_SHARE = 0.1
"""Of the curvature's norm, where a plan `tells_history`."""


class Shares(BaseModel):
    """How trains=selected divides a round: a whole upload's norm, or the sampled uploads."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    curvature: float = Field(0.0, ge=0, le=1)
    bias: float = Field(1.0, ge=0, le=1)
    factors: float = Field(0.0, ge=0, le=1)
    weights: float = Field(0.0, ge=0, le=1)


class Request(BaseModel):
    """The header of a training message. Its arrays are parameters, users and perhaps emphasis."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    plan: Plan
    model: ModelSettings
    round: int = Field(ge=0)
    clip: float = Field(ge=1e-12, le=1e12)
    shares: Shares = Shares()

    def columns(self, users: Ints) -> Ints:
        """The item table column that each user's sampled upload is about, or WEIGHTS."""
        factors, shares = self.plan.factors, self.shares
        edges = np.cumsum(
            [shares.weights, shares.bias, *[shares.factors / max(factors, 1)] * factors]
        )
        drawn = np.searchsorted(edges, self._draws(users, 1, "column")[:, 0], side="right")
        return np.minimum(drawn, 1 + factors) - 1

    def weight_choices(self, users: Ints, count: int) -> Ints:
        """Which of `count` weights each user reports, if their column is WEIGHTS."""
        return (self._draws(users, 1, "weight")[:, 0] * count).astype(np.int64)

    def strata(self, size: int) -> "Strata":
        order = stream(self.plan.public_seed, "strata", self.round).permutation(size)
        return Strata(order, np.arange(self.plan.sample_size + 1) * size // self.plan.sample_size)

    def offered(self, users: Ints, strata: "Strata") -> Ints:
        """[users, sample size] distinct coordinates for each user: one from every stratum."""
        within = self._draws(users, self.plan.sample_size, "offer") * np.diff(strata.edges)
        return strata.order[strata.edges[:-1] + within.astype(np.int64)]

    def _draws(self, users: Ints, count: int, purpose: str) -> Floats:
        seed = self.plan.public_seed
        return keyed_uniform(users[:, None], np.arange(count), seed, purpose, self.round)


@dataclass(frozen=True)
class Strata:
    """Coordinates in a random `order`, cut at `edges` into groups of nearly equal size."""

    order: Ints
    edges: Ints

    def of_coordinates(self) -> Ints:
        strata = np.empty_like(self.order)
        strata[self.order] = np.repeat(np.arange(len(self.edges) - 1), np.diff(self.edges))
        return strata


def trained_weights(plan: Plan, model: Recommender, layout: Layout) -> Ints:
    """Places in the flat parameters of the entries of theta 2 that trains=selected learns."""
    chosen = model.few_weights(plan.factors) if plan.trains_weights else {}
    places = [layout.starts[name] + entries for name, entries in chosen.items()]
    return np.concatenate([np.zeros(0, dtype=np.int64), *places])


def update_size(plan: Plan, model: Recommender, layout: Layout) -> int:
    """The length of one user's update, before any sampling."""
    if plan.trains == "all":
        return layout.size
    items = layout.shapes[ITEM_TABLE][0]
    weights = len(trained_weights(plan, model, layout))
    return items * (FACTORS + plan.factors) + weights + plan.tells_history


def what_trains(plan: Plan, model: Recommender, last: Shares | None = None) -> str:
    """With a run's `last` shares, what did train: short histories rule factors out."""
    if plan.trains == "all":
        return "every parameter"
    parts = ["item biases", "item popularity"]
    if last and not last.factors:
        return ", ".join(parts)
    if plan.factors:
        parts.append(f"{plan.factors} of the item embedding's columns")
    weights = model.few_weights(plan.factors) if plan.trains_weights else {}
    parts += [f"{name.replace('_', ' ')} ({len(entries)})" for name, entries in weights.items()]
    return ", ".join(parts)
