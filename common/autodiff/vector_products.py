"""A faster matrix-vector product under vmap, for a plug-in's items times a vector."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_PRODUCTS = (torch.matmul, Tensor.matmul)


class VectorProducts(TorchFunctionMode):
    """Works out `rows @ vector` and `vector @ rows` by multiplying and summing.

    Under vmap they would be batches of one-column matrix products, at which BLAS is several
    times slower. Every other call, and any product that would raise, goes through as it is.
    """

    def __init__(self, rows: Tensor) -> None:
        self._rows = rows

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if function in _PRODUCTS and len(args) == 2 and not kwargs:
            left, right = args
            if left is self._rows and self._fits(right, axis=-1):
                return (left * right).sum(-1)
            if right is self._rows and self._fits(left, axis=0):
                return (left.unsqueeze(1) * right if right.ndim == 2 else left * right).sum(0)
        return function(*args, **(kwargs or {}))

    def _fits(self, vector: object, axis: int) -> bool:
        wanted = (self._rows.shape[axis],), self._rows.dtype
        return isinstance(vector, Tensor) and (vector.shape, vector.dtype) == wanted
