"""The transfer loss: masked MMD to each source, with the sources' weights (Eq. 8-10)."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from common.transfer.mmd import mmd

PAPER_BATCH = 1048


def specific_dimensions(target: Tensor, source: Tensor, count: int) -> list[int]:
    """Find the `count` dimensions whose removal most lowers the MMD of two sets [rows, dim]."""
    if count == 0:
        return []
    without_each = 1 - torch.eye(target.shape[1], device=target.device)
    remaining = [
        mmd(target[None] * kept, source[None] * kept, gradient=False)[0] for kept in without_each
    ]
    return sorted(torch.stack(remaining).argsort(stable=True)[:count].tolist())


def source_weights(losses: Tensor) -> Tensor:
    """Eq. 10: the nearer a source, the more it counts. They add up to 1."""
    if len(losses) == 1:
        return torch.ones_like(losses)
    losses = losses.clamp_min(1e-12)  # an estimate from blocks can fall below zero
    return (1 - losses / losses.sum()) / (len(losses) - 1)


@dataclass(frozen=True)
class Alignment:
    """A `Penalty` that draws the target's features toward each source's [rows, dim].

    `kept` [sources, dim] is 0 at masked dimensions and 1 elsewhere. The target's features meet
    in blocks of about `block`, with `samples` source vectors for every 1,048 of them.
    """

    sources: Sequence[Tensor]
    kept: Tensor
    weight: float
    samples: int
    block: int

    def __call__(self, features: Tensor, draws: torch.Generator) -> Tensor:
        blocks = max(1, len(features) // self.block)
        size = len(features) // blocks
        target = features[: blocks * size].unflatten(0, (blocks, size))
        drawn = blocks * max(2, self.samples * size // PAPER_BATCH)
        losses, gradients = [], []
        for source, kept in zip(self.sources, self.kept, strict=True):
            rows = torch.randint(len(source), (drawn,), generator=draws, device=source.device)
            sample = source.index_select(0, rows).mul_(kept).unflatten(0, (blocks, -1))
            loss, gradient = mmd(target * kept, sample, value=len(self.sources) > 1)
            losses.append(loss)
            gradients.append(gradient.flatten(0, 1))
        total = torch.zeros_like(features)
        shares = self.weight * source_weights(torch.stack(losses))
        for share, gradient in zip(shares, gradients, strict=True):
            total[: blocks * size].addcmul_(gradient, share)
        return total
