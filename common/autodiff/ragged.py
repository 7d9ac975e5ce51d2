"""One list of values for each user, laid end to end, so that no work goes into padding."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from common.arrays import Ints

Map = Callable[[Tensor], Tensor]


class Ragged:
    """The shape of N values that belong to B users. `sizes` stays on the host."""

    def __init__(self, sizes: Ints, device: torch.device | str = "cpu") -> None:
        self.sizes, self.device = sizes, device
        self.edges = np.zeros(len(sizes) + 1, dtype=np.int64)
        sizes.cumsum(out=self.edges[1:])
        self.offsets = torch.from_numpy(self.edges).to(device)
        self.owners = torch.from_numpy(np.arange(len(sizes)).repeat(sizes)).to(device)

    def __len__(self) -> int:
        return len(self.sizes)

    def total(self, values: Tensor) -> Tensor:
        """[N, ...] to [B, ...]."""
        return with_backward(values, lambda given: self._reduce(given, "sum"), self.spread)

    def spread(self, values: Tensor) -> Tensor:
        """[B, ...] to [N, ...]: each user's value, for each place in their list."""
        return with_backward(values, lambda given: given.index_select(0, self.owners), self.total)

    def largest(self, values: Tensor) -> Tensor:
        """[N] to [B], as a constant. It is -inf for an empty list."""
        return self._reduce(values.detach(), "max")

    def softmax(self, scores: Tensor) -> Tensor:
        raised = (scores - self.spread(self.largest(scores))).exp()
        return raised / self.spread(self.total(raised))

    def _reduce(self, values: Tensor, how: str) -> Tensor:
        return torch.segment_reduce(values, how, offsets=self.offsets, unsafe=True)


def weighted_sums(rows: Tensor, places: Tensor, offsets: Tensor, weights: Tensor) -> Tensor:
    """The sums of `weights * rows[places]` between `offsets`."""
    return torch.nn.functional.embedding_bag(
        places,
        rows,
        offsets,
        mode="sum",
        per_sample_weights=weights.detach().contiguous(),
        include_last_offset=True,
    )


def with_backward(given: Tensor, forward: Map, backward: Map) -> Tensor:
    """`forward(given)`, whose gradient autograd takes by calling `backward`.

    Two linear maps that are each other's `backward` can be differentiated to any order.
    """
    if not (given.requires_grad and torch.is_grad_enabled()):
        return forward(given)
    found: Tensor = _WithBackward.apply(given, forward, backward)  # type: ignore[no-untyped-call]
    return found


class _WithBackward(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, given: Tensor, forward: Map, backward: Map) -> Tensor:
        ctx.backward_map = backward
        return forward(given)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return ctx.backward_map(gradient), None, None
