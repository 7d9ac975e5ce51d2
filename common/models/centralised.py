"""The training that the centralised neural references share, on everyone's ratings."""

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
    """The torch module that a centralised reference trains, with its own schedule."""

    epochs: int
    rate_gain: float
    l2_gain: float
    """Factors on a run's `learning_rate` and `l2`, so that the defaults suit every method."""

    @abstractmethod
    def losses(self, generator: np.random.Generator, l2: float) -> Iterator[Tensor]:
        """Yield each batch's loss, for one pass over the ratings."""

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


def normal(random: np.random.Generator, std: float, *shape: int) -> nn.Parameter:
    """A parameter of this shape, drawn from a normal distribution around zero."""
    return nn.Parameter(torch.from_numpy(std * random.standard_normal(shape, dtype=np.float32)))


def squared_error(heads: Tensor, rows: Tensor, pairs: Tensor, ratings: Tensor) -> Tensor:
    """A surrogate loss with the gradient, but not the value, of sum((head . row - rating)^2).

    `pairs` [2, n] are indices into `heads` and `rows`. With the true loss, autograd would keep a
    copy of both rows for each pair.
    """
    with torch.no_grad():
        to_heads, to_rows = torch.zeros_like(heads), torch.zeros_like(rows)
        for (users, items), wanted in zip(
            pairs.split(_CHUNK, 1), ratings.split(_CHUNK), strict=True
        ):
            head, row = heads.index_select(0, users), rows.index_select(0, items)
            to_predictions = 2 * (torch.linalg.vecdot(head, row) - wanted).unsqueeze(1)
            to_heads.index_add_(0, users, row.mul_(to_predictions))
            to_rows.index_add_(0, items, head.mul_(to_predictions))
    return (heads * to_heads).sum() + (rows * to_rows).sum()
