"""The gradient of the BPR loss (Eq. 7), and of the joint loss (Eq. 8), by hand."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from common.arrays import Ints
from common.models.bprmf import BPRMF
from common.ranking import SeenItems

Penalty = Callable[[Tensor, torch.Generator], Tensor]
"""From interaction features [rows, dim] to the gradient by them of a loss on their distribution."""

# A large batch is worked through in chunks that fit the cache; a penalty sees one at a time.
_CPU_CHUNK = 4096
_CUDA_CHUNK = 2**17


@dataclass(frozen=True)
class BPRLoss:
    """The batch mean of -log sigmoid(score gap) + l2 / 2 x the three table rows' squared norms."""

    model: BPRMF
    histories: SeenItems
    l2: float
    batch_size: int
    penalty: Penalty | None = None

    def __call__(self, generator: np.random.Generator) -> Iterator[None]:
        device = self.model.table.device
        triples = torch.from_numpy(self._triples(generator)).to(device)
        draws = torch.Generator(device).manual_seed(int(generator.integers(2**32)))
        for batch in triples.split(self.batch_size, dim=1):
            self.backward(batch, draws)
            yield

    def backward(self, batch: Tensor, draws: torch.Generator) -> None:
        """Set the table's gradient for `batch` [3, size]: rows of users, items and negatives."""
        model, size = self.model, batch.shape[1]
        table = model.table.detach()
        embeddings = model.propagate(table)
        rows = batch.flatten()
        decay = table.new_zeros(len(table)).scatter_add_(0, rows, table.new_ones(len(rows)))
        total = torch.mul(table, decay.mul_(self.l2 / size)[:, None], out=model.table.grad)
        of_embeddings = total if embeddings is table else torch.zeros_like(total)
        limit = _CPU_CHUNK if table.is_cpu else _CUDA_CHUNK
        for chunk in batch.tensor_split(-(-size // limit), dim=1):
            rows = chunk.flatten()
            user, item, negative = embeddings.index_select(0, rows).unflatten(0, chunk.shape)
            slopes = table.new_empty(3, *user.shape)
            gap = torch.sub(item, negative, out=slopes[0])
            wrong = torch.linalg.vecdot(user, gap).neg_().sigmoid_().div_(size)[:, None]
            gap.mul_(-wrong)
            torch.neg(torch.mul(user, wrong, out=slopes[2]), out=slopes[1])
            if self.penalty:
                features = model.features(embeddings, chunk[0], chunk[1])
                of_features = self.penalty(features, draws).mul_(len(user) / size)
                slopes[0].addcmul_(of_features, item)
                slopes[1].addcmul_(of_features, user)
                model.add_direct_gradient(total, chunk[0], chunk[1], of_features)
            of_embeddings.index_add_(0, rows, slopes.flatten(0, 1))
        if of_embeddings is not total:
            total += model.propagate(of_embeddings)
        model.table.grad = total

    def _triples(self, generator: np.random.Generator) -> Ints:
        known, first_item_row = self.histories, self.histories.shape[0]
        negatives = known.draw_unseen(known.users, generator)
        triples = np.stack([known.users, known.items + first_item_row, negatives + first_item_row])
        return triples.take(generator.permutation(len(known)), axis=1)
