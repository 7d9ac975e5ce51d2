"""Matrix factorisation for ranking (Rendle et al. 2009)."""

import numpy as np
import torch
from torch import Tensor, nn

INITIAL_STD = 0.1


class BPRMF(nn.Module):
    """Scores a user and an item by the dot product of their embeddings (IDT's Eq. 3).

    One table [users + items, dim] holds the embeddings, with the users' rows first.
    """

    def __init__(self, rows: int, dim: int, generator: np.random.Generator) -> None:
        super().__init__()
        initial = INITIAL_STD * generator.standard_normal((rows, dim), dtype=np.float32)
        self.table = nn.Parameter(torch.from_numpy(initial))

    def propagate(self, table: Tensor) -> Tensor:
        """Map the table to the final embeddings, which here are the same.

        The map is linear and symmetric, so it also carries their gradient back to the table.
        """
        return table

    def embeddings(self) -> Tensor:
        """The final embeddings [users + items, dim], detached."""
        return self.propagate(self.table.detach())

    def features(self, embeddings: Tensor, users: Tensor, items: Tensor) -> Tensor:
        """The interaction features [pairs, dim] of pairs of rows (IDT's Eq. 4)."""
        return embeddings.index_select(0, users) * embeddings.index_select(0, items)

    def add_direct_gradient(
        self, total: Tensor, users: Tensor, items: Tensor, of_features: Tensor
    ) -> None:
        """Add the part of the features' gradient that bypasses `propagate`; here there is none."""
