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
from common.plugins import load_plugin
from common.randomness import stream

_RESERVED = {ITEM_TABLE, USER_TABLE, ENCODER, "features"}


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
        mask = graphs.mask
        ratings = graphs.ratings + USUAL_RATING * (1 - mask[:, :1])
        lengths = mask.sum(1).clamp(min=1).long()
        runs = torch.ones_like(lengths)
        if self._own.batched:
            lengths, runs = torch.unique_consecutive(lengths, return_counts=True)
        sizes = runs.tolist()
        names = tuple(weights)
        split = [part.split(sizes) for part in (graphs.rows, ratings, *weights.values())]
        groups = [
            (rows[:, :length], known[:, :length], *shared)
            for length, rows, known, *shared in zip(lengths.tolist(), *split, strict=True)
        ]

        def one_user(query: Tensor, items: Tensor, known: Tensor, *shared: Tensor) -> Tensor:
            own = dict(zip(names, shared, strict=True))
            user = self._own.adapt(own, items, known)
            return torch.vmap(lambda item: self._own.predict(own, user, item))(query).flatten()

        def score(query: Tensor) -> Tensor:
            real = query.detach()[..., ONE]
            # A row of zeros could give NaN, so padding repeats the user's own first item.
            filled = torch.addcmul(query, 1 - real.unsqueeze(2), query.detach()[:, :1])
            pieces = zip(filled.split(sizes), groups, strict=True)
            scores = torch.cat([_over_users(one_user, items, *group) for items, group in pieces])
            if scores.shape != real.shape:
                raise ValueError("predict must return one number")
            # Training drops such a user in silence: one user's data must not stop a round.
            if not query.requires_grad and not scores.isfinite().all():
                raise InputError(f"{self.settings.method} predicted a rating that is not finite")
            return scores * real

        return Adapted(score)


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
    rows = torch.from_numpy(0.1 * random.standard_normal((2, 8, EMBEDDING + dim), np.float32))
    rows[..., ONE] = 1
    with torch.enable_grad():
        for leaf in (rows, *weights.values()):
            leaf.requires_grad_()
        graphs = Subgraphs(rows[:, :5], torch.linspace(-2, 2, 10).view(2, 5))
        scores = model.adapt(weights, graphs).score(rows[:, 5:])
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
