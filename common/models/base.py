"""What every rating model provides.

Each model has an item table and a linear encoder of public item features. It sees an item as a
row `[1, bias, embedding...]`, the sum of the two.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from common.arrays import Floats, Ints
from common.autodiff.lists import Lists
from common.config.model import ModelSettings
from common.data.features import principal_axes
from common.data.histories import Histories

ONE, BIAS, EMBEDDING = 0, 1, 2
"""Where each part of an item's row begins."""
USUAL_RATING = 0.5
"""A public guess in model units: ratings lean high on every scale."""
FEATURE_SCALE = 0.42

Weights = Mapping[str, Tensor]
"""Theta 2, with a leading axis for the users, so that each has a gradient of their own."""


def dot(matrices: Tensor, vectors: Tensor) -> Tensor:
    """[B, L, C] with [B, C] to [B, L]."""
    # BLAS takes six times as long over the matrix times a column.
    return torch.bmm(vectors.unsqueeze(1), matrices.mT).squeeze(1)


@dataclass(frozen=True)
class Subgraphs:
    """The local subgraphs of B users, who have rated N items in all."""

    items: Lists
    ratings: Tensor
    """[N]"""
    user_embeddings: Tensor | None = None
    """[B, dim], if the model has a user table; zeros for a stranger"""
    neighbours: Lists | None = None
    """Rows of the user table, if the model uses the trust graph"""
    seeds: Ints | None = None
    """[B] for each user's random layers while a plug-in trains; None when it predicts"""

    def centred(self) -> Tensor:
        """[N] each rating less its user's mean."""
        users = self.items.users
        return self.ratings - users.spread(users.total(self.ratings) / self.items.counts[:, 0])


@dataclass(frozen=True)
class Adapted:
    """The model after each of B users has adapted it to their subgraph."""

    score: Callable[[Lists], Tensor]
    """From a list of items for each user to their ratings, laid end to end."""
    head: Tensor | None = None
    """[B, 2 + dim], if a row times this is near enough to its score to draw up a shortlist."""

    @classmethod
    def linear(cls, head: Tensor) -> "Adapted":
        return cls(lambda query: query.dot(head), head)


@dataclass(frozen=True)
class HeldOut:
    """N ratings that were predicted without being seen."""

    items: Lists
    errors: Tensor
    """[N] prediction less rating"""
    slopes: Tensor
    """[N, columns] derivative of a prediction by the first columns of its item's table row"""


class Recommender(ABC):
    """One user's result must not depend on the others in the batch."""

    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings

    @property
    def uses_user_table(self) -> bool:
        return False

    @property
    def uses_graph(self) -> bool:
        return False

    @property
    def holds_out_each(self) -> bool:
        """Whether holding out each rating in turn has a closed form."""
        return False

    @abstractmethod
    def initial_weights(self, random: np.random.Generator) -> dict[str, Floats]:
        """Theta 2 before training."""

    @abstractmethod
    def adapt(self, weights: Weights, graphs: Subgraphs) -> Adapted: ...

    def dim(self, feature_width: int) -> int:
        return self.settings.dim

    def initial_encoder(self, features: Floats) -> Floats:
        """[feature width, 1 + dim]. Embeddings start as the features' principal components.

        They fill the columns from the last but one backward. That leaves the last column and the
        first ones to a private run's popularity and factors.
        """
        dim = self.dim(features.shape[1])
        encoder = np.zeros((features.shape[1], 1 + dim), dtype=np.float32)
        axes = principal_axes(features, dim - 1)
        encoder[:, dim - axes.shape[1] : dim] = FEATURE_SCALE * axes[:, ::-1]
        return encoder

    def hold_out_each(self, weights: Weights, graphs: Subgraphs, columns: int) -> HeldOut:
        """Predict every rating from the user's others. Called only if `holds_out_each`."""
        raise NotImplementedError

    def few_weights(self, factors: int) -> dict[str, Ints]:
        """The entries of theta 2 most worth a private run's budget, as flat indices."""
        return {}


class Centralised(Recommender):
    """A reference that is fitted in one place, with no federation and no privacy."""

    @abstractmethod
    def fit(self, parameters: dict[str, Floats], histories: Histories, features: Floats) -> None:
        """Change the initial `parameters` in place."""
