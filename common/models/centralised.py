"""What the centralised neural references share: their training on everyone's ratings."""

from abc import abstractmethod
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from common.config.model import ModelSettings
from common.config.optimiser import OptimiserSettings
from common.trainer import Schedule, Trainer

_CHUNK = 4096


class Network(nn.Module):
    """A reference while it trains."""

    epochs: int
    rate_gain: float
    l2_gain: float
    """Factors on a run's `learning_rate` and `l2`, so that the defaults suit every method."""

    @abstractmethod
    def losses(self, generator: np.random.Generator, l2: float) -> Iterator[Tensor]:
        """One pass over the ratings, as each batch's loss."""

    def fit(self, settings: ModelSettings) -> None:
        """Run the whole schedule, at the `learning_rate` and `l2` of a run's settings."""
        chosen = OptimiserSettings(**settings.model_dump(include={"learning_rate", "l2"}))

        def epoch(generator: np.random.Generator) -> Iterator[None]:
            for loss in self.losses(generator, self.l2_gain * chosen.l2):
                self.zero_grad()
                loss.backward()
                yield

        rate = self.rate_gain * chosen.learning_rate
        schedule = Schedule(self.epochs, rate, decay=True, validate_every=self.epochs)
        with torch.enable_grad():
            Trainer(self, lambda: 0.0, schedule, seed=0).run(epoch)


def normal(random: np.random.Generator, spread: float, *shape: int) -> nn.Parameter:
    return nn.Parameter(torch.from_numpy(spread * random.standard_normal(shape, dtype=np.float32)))


def squared_error(heads: Tensor, rows: Tensor, pairs: Tensor, ratings: Tensor) -> Tensor:
    """Has the gradient, though not the value, of the summed (head . row - rating)^2.

    `pairs` [2, n] are places in `heads` and `rows`. Autograd would keep a copy of both for each.
    """
    with torch.no_grad():
        to_heads, to_rows = torch.zeros_like(heads), torch.zeros_like(rows)
        for (users, items), wanted in zip(
            pairs.split(_CHUNK, 1), ratings.split(_CHUNK), strict=True
        ):
            head, row = heads.index_select(0, users), rows.index_select(0, items)
            slopes = 2 * (torch.linalg.vecdot(head, row) - wanted).unsqueeze(1)
            to_heads.index_add_(0, users, row.mul_(slopes))
            to_rows.index_add_(0, items, head.mul_(slopes))
    return (heads * to_heads).sum() + (rows * to_rows).sum()
