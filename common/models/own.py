"""A researcher's own model, written for one user, and what runs it on batches of users."""

import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from common.arrays import Floats
from common.config.model import ModelSettings
from common.errors import InputError
from common.models.base import (
    EMBEDDING,
    ONE,
    USUAL_RATING,
    Adapted,
    Recommender,
    Subgraphs,
    Weights,
)
from common.models.layout import ENCODER, ITEM_TABLE, USER_TABLE
from common.models.lists import Lists, Table
from common.models.padding import Padded, runs_of
from common.models.tape import Tape
from common.models.vector_products import VectorProducts
from common.plugins import load_plugin
from common.ragged import Ragged
from common.randomness import stream

_RESERVED = {ITEM_TABLE, USER_TABLE, ENCODER, "features"}
_ENTRIES_AT_ONCE = 2**22
# A run under vmap and autograd costs this many plain ones to start.
_RUN_COST = 20


class Model(ABC):
    """A rating model for one user. Coldframe differentiates it, batches it and makes it private.

    An item is a row `[1, bias, embedding...]` of length `2 + dim`, which Coldframe trains along
    with your weights. Ratings run from -2 to 2, whatever the data's scale.
    """

    batched = True
    """Set to False if `adapt` cannot run under `torch.vmap`. It is then called user by user."""

    def __init__(self, dim: int) -> None:
        self.dim = dim

    def initial_weights(self, random: np.random.Generator) -> Mapping[str, Any]:
        """The weights that all users share, by name: numbers, arrays or tensors."""
        return {}

    @abstractmethod
    def adapt(self, weights: Mapping[str, Tensor], items: Tensor, ratings: Tensor) -> Any:
        """Whatever the device makes of a history, for `predict` to use.

        `items` is [n, 2 + dim] and `ratings` [n]. An empty history is a row of zeros, rated 0.5.
        """

    @abstractmethod
    def predict(self, weights: Mapping[str, Tensor], user: Any, item: Tensor) -> Tensor:
        """The rating of one `item` [2 + dim], where `user` is what `adapt` returned."""


class OwnModel(Recommender):
    """Maps a `Model` over each run of users with equally long histories, so it sees no padding."""

    def __init__(self, settings: ModelSettings, kind: type[Model]) -> None:
        super().__init__(settings)
        self._own = kind(settings.dim)

    def initial_weights(self, random: np.random.Generator) -> dict[str, Floats]:
        return {
            name: torch.as_tensor(value, dtype=torch.float32).numpy(force=True)
            for name, value in self._own.initial_weights(random).items()
        }

    def adapt(self, weights: Weights, graphs: Subgraphs) -> Adapted:
        names = tuple(weights)

        def one_user(query: Tensor, items: Tensor, known: Tensor, *shared: Tensor) -> Tensor:
            own = dict(zip(names, shared, strict=True))
            with VectorProducts(items):
                user = self._own.adapt(own, items, known)

            def one_item(item: Tensor) -> Tensor:
                with VectorProducts(item):
                    return self._own.predict(own, user, item)

            # A model may set each item asked for against the whole history.
            most = max(1, _ENTRIES_AT_ONCE // len(items))
            over_items = torch.vmap(one_item, chunk_size=most if len(query) > most else None)
            scores: Tensor = over_items(query).flatten()
            if len(scores) != len(query):
                raise ValueError("predict must return one number")
            return scores

        def score(query: Lists) -> Tensor:
            runs = self._runs(graphs.items, query)
            known, asked = Padded(graphs.items, runs), Padded(query, runs)
            blocks = zip(
                asked.differentiable_rows(),
                known.differentiable_rows(),
                # Copies, which a model may change in place.
                map(torch.clone, known.blocks(known.filled(graphs.ratings, USUAL_RATING))),
                *map(known.of_runs, weights.values()),
                strict=True,
            )
            scores = asked.unpadded(_over_users(one_user, *block) for block in blocks)
            # Training drops such a user in silence: one user's data must not stop a round.
            if not torch.is_grad_enabled() and not scores.isfinite().all():
                raise InputError(f"{self.settings.method} predicted a rating that is not finite")
            return scores

        return Adapted(score)

    def _runs(self, support: Lists, query: Lists) -> list[int]:
        sizes, waste = support.users.sizes, _RUN_COST * support.table.packing.waste
        if not self._own.batched:
            return [1] * len(sizes)
        alike = np.split(query.users.sizes, np.flatnonzero(np.diff(sizes)) + 1)
        return [run for widths in alike for run in runs_of(widths, None, waste)]


def _over_users(function: Callable[..., Tensor], *batches: Tensor) -> Tensor:
    if len(batches[0]) == 1:
        return function(*(batch[0] for batch in batches)).unsqueeze(0)
    mapped: Tensor = torch.vmap(function)(*batches)
    return mapped


def load_model(settings: ModelSettings) -> OwnModel:
    kind = load_plugin(settings.method, Model)
    try:
        _try_out(kind, settings.dim)
    except Exception as error:
        raise InputError(_explain(error, settings.method)) from error
    return OwnModel(settings, kind)


@cache
def _try_out(kind: type[Model], dim: int) -> None:
    """One step for two made-up users, so that a mistake shows before any data is read."""
    model, random = OwnModel(ModelSettings(method="it", dim=dim), kind), stream(0)
    initial = model.initial_weights(random)
    if taken := _RESERVED & initial.keys():
        raise ValueError(f"a weight cannot be called {min(taken)!r}")
    weights = {name: torch.tensor(np.stack([value] * 2)) for name, value in initial.items()}
    rows = torch.from_numpy(0.1 * random.standard_normal((16, EMBEDDING + dim), np.float32))
    rows[:, ONE] = 1
    with torch.enable_grad(), Tape() as tape:
        support, query = (
            Lists(Table(rows), Ragged(np.full(2, len(places) // 2)), places, tape)
            for places in torch.arange(16).split([10, 6])
        )
        for weight in weights.values():
            weight.requires_grad_()
        scores = model.adapt(weights, Subgraphs(support, torch.linspace(-2, 2, 10))).score(query)
        scores.sum().backward()
    if not scores.isfinite().all():
        raise ValueError("its predictions for a made-up user are not finite")


def _explain(error: Exception, name: str) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [f", line {frame.lineno}" for frame in frames if frame.filename == name]
    text = f"{name}{lines[-1] if lines else ''}: {type(error).__name__}: {error}"
    if "vmap" in text or "functorch" in text:
        text += " (if adapt cannot run under torch.vmap, give the class `batched = False`)"
    return text
