"""A batch of users' update vectors, held without a dense table for any of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor


@dataclass(frozen=True)
class Block:
    """Some rows of a matrix that begins at `start` in the vector and is `height` rows high.

    `values` is [B, L, width] and `rows` [B, L]; without `rows`, every row is there. A user's rows
    are distinct, except that padding is row `height`, with values of zero.
    """

    start: int
    height: int
    values: Tensor
    rows: Tensor | None = None

    @classmethod
    def dense(cls, start: int, values: Tensor) -> Self:
        return cls(start, 1, values.reshape(len(values), 1, -1))

    @property
    def end(self) -> int:
        return self.start + self.height * self.values.shape[2]

    def coordinates(self) -> Tensor:
        """[B, L * width] places in the vector. Padding points at the last row."""
        users, _, width = self.values.shape
        if self.rows is None:
            return torch.arange(self.start, self.end, device=self.values.device).expand(users, -1)
        columns = torch.arange(self.start, self.start + width, device=self.values.device)
        return (self.rows.clamp(max=self.height - 1)[..., None] * width + columns).flatten(1)


@dataclass(frozen=True)
class Updates:
    """Vectors of length `size`, which are zero outside their blocks. Blocks do not overlap."""

    size: int
    blocks: list[Block]

    def __len__(self) -> int:
        return len(self.blocks[0].values)

    def norms(self, order: int) -> Tensor:
        parts = [_norms(block.values.flatten(1), order) for block in self.blocks]
        return _norms(torch.stack(parts, dim=1), order)

    def scaled(self, scales: Tensor) -> "Updates":
        """Each user's vector times that user's scale."""
        return self._changed(lambda values: values * scales[:, None, None])

    def zeroed(self, users: Tensor) -> "Updates":
        """With zeros, whatever they held, for the users that a mask picks."""
        return self._changed(lambda values: values.masked_fill(users[:, None, None], 0))

    def add_to(self, total: Tensor) -> None:
        """Add every user's vector to `total`."""
        for block in self.blocks:
            target = total[block.start : block.end].view(block.height, -1)
            if block.rows is None:
                target += block.values.sum(0)
            else:
                rows = block.rows.clamp(max=block.height - 1).flatten()
                target.index_add_(0, rows, block.values.flatten(0, 1))

    def vectors(self, users: slice = slice(None)) -> Tensor:
        """Some users' whole vectors, [users, size]."""
        first = self.blocks[0].values[users]
        vectors = first.new_zeros(len(first), self.size)
        for block in self.blocks:
            rows = None if block.rows is None else block.rows[users]
            part = Block(block.start, block.height, block.values[users], rows)
            vectors.scatter_add_(1, part.coordinates(), part.values.flatten(1))
        return vectors

    def _changed(self, change: Callable[[Tensor], Tensor]) -> "Updates":
        blocks = [replace(block, values=change(block.values)) for block in self.blocks]
        return Updates(self.size, blocks)


def _norms(vectors: Tensor, order: int) -> Tensor:
    # A plain sum is added up in a cascade, and so errs less than `vector_norm` on long vectors.
    return vectors.abs().sum(1) if order == 1 else vectors.square().sum(1).sqrt()
