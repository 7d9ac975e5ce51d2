"""A record of what a model computed from a table's rows, from which their gradient follows."""

from collections import defaultdict
from typing import Self

import torch
from torch import Tensor

from common.autodiff.lists import Lists
from common.autodiff.padding import Padded
from common.autodiff.row_gradients import LowRankGradient, PaddedGradient, RowGradient


class Tape:
    """Records each use of a table's rows, and gives each user's gradient of those rows.

    Autograd never sees a table: it differentiates the results that are recorded here. So no user
    needs a dense gradient of the whole table.

    Use it in a `with` block. A result refers back to the tape through autograd's graph, a cycle
    that Python's collector cannot see.
    """

    def __init__(self) -> None:
        self._products: defaultdict[Lists, list[tuple[Tensor, Tensor]]] = defaultdict(list)
        self._copies: dict[Lists, tuple[Padded, list[Tensor]]] = {}
        self._found: dict[Tensor, Tensor] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._products, self._copies, self._found = defaultdict(list), {}, {}

    def record_product(self, lists: Lists, given: Tensor, result: Tensor) -> None:
        """Record that `Lists.dot` or `Lists.pool` took `given` to `result`."""
        if torch.is_grad_enabled():
            self._products[lists].append((given.detach(), result.requires_grad_()))

    def record_copy(self, padded: Padded, blocks: list[Tensor]) -> None:
        """Record a copy of some lists' rows, which must be all that the model takes from them."""
        if padded.lists in self._copies:
            raise RuntimeError("rows that are copied twice would lose a part of their gradient")
        self._copies[padded.lists] = padded, [block.requires_grad_() for block in blocks]

    def backward(self, outputs: Tensor, grad_outputs: Tensor, *weights: Tensor) -> list[Tensor]:
        """Backpropagate `grad_outputs` from `outputs`, and return the gradients of `weights`."""
        wanted = [*weights, *(result for each in self._products.values() for _, result in each)]
        wanted += [block for _, blocks in self._copies.values() for block in blocks]
        # A scalar, since autograd would import SymPy to check the shape of `grad_outputs`.
        found = torch.autograd.grad((outputs * grad_outputs).sum(), wanted, allow_unused=True)
        self._found = {key: x for key, x in zip(wanted, found, strict=True) if x is not None}
        return [*map(self._of, weights)]

    def gradient(self, lists: Lists, first: int = 0) -> RowGradient:
        """The gradient of the lists' rows, from column `first` on. Call `backward` first."""
        products = self._products[lists]
        if lists in self._copies:
            if products:
                raise RuntimeError("a model must take either products of its rows or a copy")
            padded, blocks = self._copies[lists]
            return PaddedGradient(padded, [*map(self._of, blocks)], first)
        pairs = [
            (given, self._found[result]) for given, result in products if result in self._found
        ]
        # A pool is given the coefficients [N], and a dot the vectors [B, C].
        return LowRankGradient(
            lists, [pair if pair[0].ndim == 1 else pair[::-1] for pair in pairs], first
        )

    def _of(self, leaf: Tensor) -> Tensor:
        return self._found[leaf] if leaf in self._found else torch.zeros_like(leaf)
