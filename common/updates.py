"""A batch of users' update vectors, held without a dense table for any of them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from common.autodiff.ragged import Ragged


@dataclass(frozen=True)
class Block:
    """The rows that each user touches of one matrix within the flat update vector.

    The matrix begins at `start` in the vector and is `height` rows high. `values` is [N, width],
    and `rows` [N] are their row numbers. The number `height` marks padding, whose values are zero.
    """

    start: int
    height: int
    values: Tensor
    rows: Tensor
    users: Ragged

    @classmethod
    def dense(cls, start: int, values: Tensor) -> Self:
        """A block of one whole row for each user, from `values` [B, ...]."""
        users = Ragged(np.ones(len(values), dtype=np.int64), values.device)
        return cls(start, 1, values.reshape(len(values), -1), torch.zeros_like(users.owners), users)

    @property
    def end(self) -> int:
        return self.start + self.height * self.values.shape[1]

    def powers(self, order: int) -> Tensor:
        """Each user's sum of |value| ** order [B], in doubles so that long lists do not drift."""
        # A plain sum is added up in a cascade, and so errs less than `vector_norm` on long rows.
        sizes = self.values.abs() if order == 1 else self.values.square()
        return self.users.sum(sizes.sum(1).double())

    def scaled(self, scales: Tensor) -> Self:
        return replace(self, values=self.values * self.users.repeat(scales)[:, None])

    def coordinates(self) -> Tensor:
        """Each value's index in the vector, as [N, width]. Padding points at the last row."""
        width = self.values.shape[1]
        columns = torch.arange(self.start, self.start + width, device=self.values.device)
        return self.rows.clamp(max=self.height - 1)[:, None] * width + columns

    def of_users(self, first: int, end: int) -> Self:
        """The part that belongs to the users from `first` up to `end`."""
        if (first, end) == (0, len(self.users)):
            return self
        span = slice(*self.users.host_offsets[[first, end]])
        users = Ragged(self.users.sizes[first:end], self.users.device)
        return replace(self, values=self.values[span], rows=self.rows[span], users=users)


@dataclass(frozen=True)
class Updates:
    """B users' sparse update vectors of length `size`, which are zero outside their blocks.

    No entry of a user's vector may stand twice, in one block or in two: the norms rest on that.
    """

    size: int
    blocks: list[Block]

    def __len__(self) -> int:
        return len(self.blocks[0].users)

    def norms(self, order: int) -> Tensor:
        """Each user's L1 or L2 norm [B], for an `order` of 1 or 2."""
        powers = torch.stack([block.powers(order) for block in self.blocks]).sum(0)
        return (powers if order == 1 else powers.sqrt()).to(self.blocks[0].values.dtype)

    def scaled(self, scales: Tensor) -> "Updates":
        """Multiply each user's vector by their entry of `scales` [B]."""
        return Updates(self.size, [block.scaled(scales) for block in self.blocks])

    def zeroed(self, users: Tensor) -> "Updates":
        """Set to zero, even from NaN, the vectors of the users that a mask [B] picks."""
        blocks = [
            replace(block, values=block.values.masked_fill(block.users.repeat(users)[:, None], 0))
            for block in self.blocks
        ]
        return Updates(self.size, blocks)

    def add_to(self, total: Tensor) -> None:
        """Add every user's vector to `total`."""
        for block in self.blocks:
            target = total[block.start : block.end].view(block.height, -1)
            if block.height == 1:
                target += block.values.sum(0)
            else:
                target.index_add_(0, block.rows.clamp(max=block.height - 1), block.values)

    def vectors(self, first: int = 0, count: int | None = None) -> Tensor:
        """The dense vectors [users, size] of `count` users from `first` on; by default, all."""
        end = len(self) if count is None else min(first + count, len(self))
        vectors = self.blocks[0].values.new_zeros(end - first, self.size)
        for block in self.blocks:
            part = block.of_users(first, end)
            indices = part.coordinates() + self.size * part.users.owners[:, None]
            vectors.view(-1).scatter_add_(0, indices.flatten(), part.values.flatten())
        return vectors
