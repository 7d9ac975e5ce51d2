"""Each user's gradient of the table rows that they read, with no table for any of them."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from common.autodiff.lists import Lists
from common.autodiff.padding import Padded
from common.autodiff.ragged import Ragged, weighted_sums
from common.updates import Block


class RowGradient(ABC):
    """The gradient of some lists' rows, in the columns that are trained."""

    @abstractmethod
    def rows(self) -> Tensor:
        """[N, columns]"""

    @abstractmethod
    def block(self, start: int, height: int) -> Block:
        """As part of an update. Rows from `height` on have no place in it."""

    @abstractmethod
    def add_through(self, features: Tensor, total: Tensor) -> None:
        """Add to `total` [B, F, columns] the sum of each row's `features` times its gradient."""


class LowRankGradient(RowGradient):
    """Each dot or pool adds an outer product: a number for each row times a vector for each user.

    Kept apart, these cost far less to multiply out once than to add up one by one.
    """

    def __init__(self, lists: Lists, terms: list[tuple[Tensor, Tensor]], first: int) -> None:
        if not terms:
            zeros, width = lists.table.rows.new_zeros, lists.table.rows.shape[1]
            terms = [(zeros(len(lists.places)), zeros(len(lists.users), width))]
        numbers, vectors = zip(*terms, strict=True)
        self._lists, self._numbers = lists, numbers
        self._vectors = torch.stack([vector[:, first:] for vector in vectors], dim=1)

    def rows(self, kept: Tensor | float = 1.0) -> Tensor:
        owners, (users, rank, _) = self._lists.users.owners, self._vectors.shape
        terms = torch.arange(users * rank, dtype=torch.int32, device=owners.device)
        return weighted_sums(
            self._vectors.flatten(0, 1),
            terms.view(users, rank).index_select(0, owners).flatten(),
            torch.arange(0, rank * len(owners) + 1, rank, dtype=torch.int32, device=owners.device),
            torch.stack([numbers * kept for numbers in self._numbers], dim=1).flatten(),
        )

    def block(self, start: int, height: int) -> Block:
        places = self._lists.places
        values = self.rows((places < height).to(self._vectors.dtype))
        return Block(start, height, values, places.clamp(max=height), self._lists.users)

    def add_through(self, features: Tensor, total: Tensor) -> None:
        pooled = [self._lists.pool_of(features, numbers) for numbers in self._numbers]
        total.baddbmm_(torch.stack(pooled, dim=1).mT, self._vectors)


class PaddedGradient(RowGradient):
    """For a model that took the rows themselves, as a block for each bucket of users."""

    def __init__(self, padded: Padded, blocks: list[Tensor], first: int) -> None:
        self._padded, self._blocks = padded, [block[..., first:] for block in blocks]

    def rows(self) -> Tensor:
        return self._padded.unpadded(self._blocks)

    def block(self, start: int, height: int) -> Block:
        padded, first = self._padded, self._blocks[0]
        kept = (padded.places < height).to(first.dtype).unsqueeze(1)
        values = first.new_empty(len(kept), first.shape[2])
        for parts in zip(self._blocks, padded.blocks(kept), padded.blocks(values), strict=True):
            torch.mul(parts[0], parts[1], out=parts[2])
        users = Ragged(padded.widths, first.device)
        return Block(start, height, values, padded.places.clamp(max=height), users)

    def add_through(self, features: Tensor, total: Tensor) -> None:
        parts = self._padded.by_bucket(total), self._padded.rows(features), self._blocks
        for part, rows, block in zip(*parts, strict=True):
            part.baddbmm_(rows.mT, block)
