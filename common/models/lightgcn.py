"""LightGCN (He et al. 2020) on a sparse graph, on the CPU or CUDA."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from common.arrays import Ints
from common.autodiff.ragged import weighted_sums, with_backward
from common.models.bprmf import BPRMF


class Graph(nn.Module):
    """The normalised adjacency matrix of the user-item graph (IDT's Eq. 2).

    It has `rows` nodes, and `users` and `items` are each edge's two ends. Calling it takes
    embeddings [rows, dim] one hop, and works under autograd.
    """

    neighbours: Tensor
    offsets: Tensor
    weights: Tensor

    def __init__(self, rows: int, users: Ints, items: Ints) -> None:
        super().__init__()
        heads, tails = np.concatenate([users, items]), np.concatenate([items, users])
        degrees = np.bincount(heads, minlength=rows).astype(np.float32)
        weights = 1 / np.sqrt(degrees[heads] * degrees[tails])
        matrix = sparse.csr_array((weights, (heads, tails)), shape=(rows, rows))
        self.register_buffer("neighbours", torch.tensor(matrix.indices), persistent=False)
        self.register_buffer("offsets", torch.tensor(matrix.indptr), persistent=False)
        self.register_buffer("weights", torch.tensor(matrix.data), persistent=False)

    def forward(self, embeddings: Tensor) -> Tensor:
        return with_backward(
            embeddings, self._hop, self.forward
        )  # the adjacency is its own transpose

    def _hop(self, embeddings: Tensor) -> Tensor:
        # On a CPU this kernel is five times as fast as torch's sparse matrix product.
        rows, weights = embeddings.detach().contiguous(), self.weights.to(embeddings.dtype)
        return weighted_sums(rows, self.neighbours, self.offsets, weights)


class LightGCN(BPRMF):
    """BPRMF whose final embeddings are the mean of the table and its first `layers` hops."""

    def __init__(
        self,
        graph: Graph,
        dim: int,
        generator: np.random.Generator,
        layers: int,
        low_order_weight: float = 0.0,
    ) -> None:
        super().__init__(len(graph.offsets) - 1, dim, generator)
        self.graph, self.layers, self.low_order_weight = graph, layers, low_order_weight

    def propagate(self, table: Tensor) -> Tensor:
        total = table
        for _ in range(self.layers):
            total = self.graph(total).add_(table)
        return total / (self.layers + 1)

    def features(self, embeddings: Tensor, users: Tensor, items: Tensor) -> Tensor:
        """The final embeddings' interaction features, plus the table's, weighted (IDT's Eq. 5)."""
        low_order = super().features(self.table.detach(), users, items)
        return super().features(embeddings, users, items) + self.low_order_weight * low_order

    def add_direct_gradient(
        self, total: Tensor, users: Tensor, items: Tensor, of_features: Tensor
    ) -> None:
        table, scaled = self.table.detach(), self.low_order_weight * of_features
        total.index_add_(0, users, table.index_select(0, items).mul_(scaled))
        total.index_add_(0, items, table.index_select(0, users).mul_(scaled))
