"""IDT written the plain way, under autograd: the reference for tests and for speed."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from common.ranking import SeenItems


def textbook_mmd(target: Tensor, source: Tensor) -> Tensor:
    """Eq. 6 from the whole kernel matrix of [n, dim] and [m, dim]."""
    n, points = len(target), torch.cat([target, source])
    norms = points.square().sum(1)
    distances = norms[:, None] + norms[None] - 2 * points @ points.T
    bandwidth = distances.detach().sum() / (len(points) * (len(points) - 1))
    kernel = torch.zeros(())
    for factor in (0.25, 0.5, 1, 2, 4):
        kernel = kernel + torch.exp(-distances / (factor * bandwidth))
    return (kernel[:n, :n].mean() + kernel[n:, n:].mean() - 2 * kernel[:n, n:].mean()) / 5


class TextbookBPRMF:
    """Two embedding tables, torch's Adam, and negatives drawn by rejection."""

    def __init__(self, histories: SeenItems, dim: int, l2: float, source: Tensor | None) -> None:
        self.histories, self.l2, self.source = histories, l2, source
        self.users, self.items = (nn.Embedding(rows, dim) for rows in histories.shape)
        tables = [nn.init.normal_(table.weight, std=0.1) for table in (self.users, self.items)]
        self.optimiser = torch.optim.Adam(tables, lr=0.001)
        self.seen = [set(own.tolist()) for own in np.split(histories.items, histories.starts[1:])]

    def epoch(self, generator: np.random.Generator, batch_size: int = 1048) -> None:
        known = self.histories
        negatives = generator.integers(known.shape[1], size=len(known)).tolist()
        for pair, user in enumerate(known.users.tolist()):
            while negatives[pair] in self.seen[user]:
                negatives[pair] = int(generator.integers(known.shape[1]))
        triples = torch.from_numpy(np.stack([known.users, known.items, negatives]))
        for batch in triples[:, generator.permutation(len(known))].split(batch_size, dim=1):
            user, item, negative = self.users(batch[0]), self.items(batch[1]), self.items(batch[2])
            loss = functional.softplus((user * negative).sum(1) - (user * item).sum(1)).mean()
            norms = user.square().sum() + item.square().sum() + negative.square().sum()
            loss = loss + self.l2 * norms / (2 * len(user))
            if self.source is not None:
                sample = self.source[torch.randint(len(self.source), (1000,))]
                loss = loss + 0.5 * textbook_mmd(user * item, sample)
            self.optimiser.zero_grad()
            loss.backward()
            self.optimiser.step()
