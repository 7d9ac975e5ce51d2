"""Length bucketing: lists as padded blocks, for the products that need a matrix for each user."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from common.arrays import Ints
from common.autodiff.lists import Lists

# A row costs about as much as this many entries of a product of two lists.
_ENTRIES_PER_ROW = 25


def bucket_sizes(sizes: Ints, others: Ints | None, waste: int, most: float = np.inf) -> list[int]:
    """Cut users into buckets that are each padded to one length, and return the buckets' sizes.

    `sizes` are the lists' lengths, roughly longest first. With `others`, each list is to be
    multiplied by a second one of that length. A bucket ends before its padding passes `waste` rows,
    or its products `most` entries.
    """
    heights = (sizes + _ENTRIES_PER_ROW).tolist()
    widths = (_ENTRIES_PER_ROW + (0 * sizes if others is None else others)).tolist()
    waste *= _ENTRIES_PER_ROW
    buckets, count, tallest, widest, needed = [], 0, 0, 0, 0
    for height, width in zip(heights, widths, strict=True):
        count, needed = count + 1, needed + height * width
        tallest = height if height > tallest else tallest
        widest = width if width > widest else widest
        padded = count * tallest * widest
        if count > 1 and (padded - needed > waste or padded > most):
            buckets.append(count - 1)
            count, tallest, widest, needed = 1, height, width, height * width
    return [*buckets, count]


class Padded:
    """Lists padded to one block [users, width] for each bucket of users.

    The lists' N entries lie in P slots in all, and `slots` [N] gives the slot of each.
    """

    def __init__(self, lists: Lists, buckets: list[int]) -> None:
        self.lists, self.buckets, users = lists, buckets, lists.users
        counts = np.array(buckets)
        widths = np.maximum(np.maximum.reduceat(users.sizes, counts.cumsum() - counts), 1)
        self._shapes = list(zip(buckets, widths.tolist(), strict=True))
        self._lengths = (counts * widths).tolist()
        self.widths = widths.repeat(counts)
        shifts = self.widths.cumsum() - self.widths - users.host_offsets[:-1]
        slots = shifts.repeat(users.sizes) + np.arange(users.host_offsets[-1])
        self.slots = torch.from_numpy(slots).to(users.device)
        self.indices = self.filled(lists.indices, len(lists.table.rows) - 1)

    @classmethod
    def of(cls, lists: Lists) -> "Padded":
        """Pad `lists` in the buckets that suit their table's device."""
        packing = lists.table.packing
        return cls(lists, bucket_sizes(lists.users.sizes, None, packing.waste, packing.bucket))

    def filled(self, values: Tensor, fill: float = 0) -> Tensor:
        """Put `values` [N] in their slots [P], with `fill` as the padding."""
        return values.new_full((sum(self._lengths),), fill).scatter_(0, self.slots, values)

    def blocks(self, values: Tensor) -> list[Tensor]:
        """View `values` [P, ...] as each bucket's [users, width, ...]."""
        parts, rest = values.split_with_sizes(self._lengths), values.shape[1:]
        return [part.view(*shape, *rest) for part, shape in zip(parts, self._shapes, strict=True)]

    def rows(self, rows: Tensor, indices: Tensor | None = None) -> Iterator[Tensor]:
        """Yield each bucket's block of a table's rows, copied only then, so it stays in cache."""
        parts = (self.indices if indices is None else indices).split_with_sizes(self._lengths)
        for part, (users, width) in zip(parts, self._shapes, strict=True):
            yield rows.index_select(0, part).view(users, width, rows.shape[1])

    def differentiable_rows(self) -> list[Tensor]:
        """Copy each bucket's rows [users, width, C], and record the copy on the tape.

        Padding repeats its user's first row, since zeros could give NaN.
        """
        firsts = (self.widths.cumsum() - self.widths).repeat(self.widths)
        indices = self.indices.index_select(0, torch.from_numpy(firsts).to(self.indices.device))
        indices.scatter_(0, self.slots, self.lists.indices)
        blocks = list(self.rows(self.lists.table.rows, indices))
        if self.lists.tape:
            self.lists.tape.record_copy(self, blocks)
        return blocks

    def unpadded(self, blocks: Iterable[Tensor]) -> Tensor:
        """Join each bucket's [users, width, ...] into [N, ...], without the padding."""
        return torch.cat([block.flatten(0, 1) for block in blocks]).index_select(0, self.slots)

    def by_bucket(self, values: Tensor) -> Sequence[Tensor]:
        """Split `values` [B, ...] into each bucket's [users, ...]."""
        return values.split_with_sizes(self.buckets)
