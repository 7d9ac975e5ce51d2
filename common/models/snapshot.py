"""A model at one set of parameters, ready to serve batches of users."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from common.arrays import Floats, Ints
from common.data.histories import Histories
from common.models.base import Recommender, Subgraphs
from common.models.episodes import CPU_BATCHES, GPU_BATCHES, Episodes, ItemLists, batched
from common.models.layout import ENCODER, ITEM_TABLE, USER_TABLE


class Snapshot:
    """`features` may cover more items than the item table. Those are known by features alone."""

    def __init__(
        self,
        model: Recommender,
        parameters: Mapping[str, Floats],
        features: Floats,
        device: torch.device | str = "cpu",
    ) -> None:
        self.model, self.device = model, torch.device(device)
        self.weights = {name: self.tensor(array) for name, array in parameters.items()}
        table, users, encoder = map(self.weights.pop, (ITEM_TABLE, USER_TABLE, ENCODER))
        self.catalogue_size = count = len(features)
        self.features = self.tensor(features).to(table.dtype)
        encoded = self.features @ encoder
        if count > len(table):
            encoded[len(table) :] = self._encode_new(features[: len(table)], encoder)
        # In the index space of `Episodes`: with ids, by features alone, and padding.
        self.item_rows = table.new_empty(2 * count + 1, 1 + table.shape[1])
        self.item_rows[:count, 1:] = self.item_rows[count:-1, 1:] = encoded
        self.item_rows[: len(table), 1:] += table
        self.item_rows[:, 0] = 1
        self.item_rows[-1] = 0
        self.user_rows = torch.cat([users, users.new_zeros(1, users.shape[1])])

    def _encode_new(self, trained: Floats, encoder: Tensor) -> Tensor:
        """Learned trends are not followed past the values that training saw.

        Old films look good because only the good ones are still watched, which says nothing of
        next year's. Columns that never trained hold only a user's own leaning, which carries over.
        """
        new = self.features[len(trained) :]
        nearest = new.clamp(*self.features[: len(trained)].aminmax(dim=0))
        initial = self.tensor(self.model.initial_encoder(trained)).to(encoder.dtype)
        untrained = torch.isclose(encoder, initial, atol=1e-5).all(0)
        return torch.where(untrained, nearest @ encoder, (new * (new == nearest)) @ encoder)

    @cached_property
    def feature_rows(self) -> Tensor:
        """The features, indexed like `item_rows`."""
        return torch.cat([self.features, self.features, torch.zeros_like(self.features[:1])])

    def tensor(self, array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def batches(
        self, histories: Histories, owners: Ints, support: ItemLists, query: ItemLists | None
    ) -> Iterator[Episodes]:
        limits = CPU_BATCHES if self.device.type == "cpu" else GPU_BATCHES
        return batched(histories, owners, support, query, self.catalogue_size, limits)

    def rows(self, items: Tensor) -> Tensor:
        return torch.nn.functional.embedding(items, self.item_rows)

    def weights_for(self, users: int) -> dict[str, Tensor]:
        return {name: weight.expand(users, *weight.shape) for name, weight in self.weights.items()}

    def people(self, episodes: Episodes) -> Tensor | None:
        """[B, P] rows of the user table that each user reads: their own, then their neighbours'."""
        columns = [episodes.users[:, None]] if self.model.uses_own_row else []
        if self.model.uses_graph:
            nobody = np.full((len(episodes.users), 1), -1)
            columns.append(nobody if episodes.neighbours is None else episodes.neighbours)
        return self.tensor(np.concatenate(columns, axis=1, dtype=np.int64)) if columns else None

    def subgraphs(
        self, rows: Tensor, ratings: Tensor, people: Tensor | None, people_rows: Tensor | None
    ) -> Subgraphs:
        if people is None or people_rows is None:
            return Subgraphs(rows, ratings)
        first = int(self.model.uses_own_row)
        own = people_rows[:, 0] if first else None
        if not self.model.uses_graph:
            return Subgraphs(rows, ratings, own)
        mask = (people[:, first:] >= 0).to(rows.dtype)
        return Subgraphs(rows, ratings, own, people_rows[:, first:], mask)

    def support_of(self, episodes: Episodes) -> Subgraphs:
        """The subgraphs of a batch, where no gradient is wanted."""
        rows = self.rows(self.tensor(episodes.items[:, : episodes.support]))
        ratings = self.tensor(episodes.ratings[:, : episodes.support]).to(rows.dtype)
        people = self.people(episodes)
        people_rows = None if people is None else self.user_rows[people]
        return self.subgraphs(rows, ratings, people, people_rows)
