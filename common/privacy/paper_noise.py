"""Eq. 5 of the MetaFRS paper, for reproducing and attacking it. It guarantees nothing."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from common.autodiff.ragged import Ragged
from common.privacy.noise import Noise
from common.privacy.plan import Plan
from common.updates import Block, Updates


def paper_noised(updates: Updates, clip: float, plan: Plan, noise: Noise) -> tuple[Updates, int]:
    """Clip each coordinate, and add Laplace noise in proportion to the user's mean |gradient|.

    Only the rows that a user touched are noised and sent. Also counts the users clipped.
    """
    blocks = updates.blocks
    if plan.pseudo_items:
        blocks = [*blocks, _pseudo_rows(blocks, plan.pseudo_items, noise)]
    sent = sum(block.users.sum(_sent(block)) * block.values.shape[1] for block in blocks)
    strength = plan.budget.noise_multiplier * Updates(updates.size, blocks).norms(1) / sent
    noised = []
    for block in blocks:
        draws = _like(block.values, noise.laplace(np.zeros(block.values.shape, np.float32), 1.0))
        scales = block.users.repeat(strength) * _sent(block)
        noised.append(
            replace(block, values=block.values.clamp(-clip, clip) + scales[:, None] * draws)
        )
    largest = torch.stack([block.users.max(block.values.abs().amax(1)) for block in blocks])
    return Updates(updates.size, noised), int((largest.amax(0) > clip).sum())


def _sent(block: Block) -> Tensor:
    return (block.rows < block.height).to(block.values.dtype)


def _pseudo_rows(blocks: list[Block], count: int, noise: Noise) -> Block:
    """Rows for random items, with the mean and std of the user's real rows of the item table."""
    first = blocks[0]
    table = [block for block in blocks if block.start == first.start]
    real = torch.stack([block.users.sum(_sent(block)) for block in table]).sum(0).clamp(min=1)
    mean, square = (
        torch.stack([block.users.sum(block.values**power) for block in table]).sum(0)
        / real[:, None]
        for power in (1, 2)
    )
    std = (square - mean**2).clamp(min=0).sqrt()
    users = Ragged(np.full(len(real), count), first.users.device)
    draws = noise.gaussian(np.zeros((len(real) * count, mean.shape[1]), np.float32), 1.0)
    values = users.repeat(mean) + users.repeat(std) * _like(mean, draws)
    rows = _like(first.rows, noise.integers(first.height, len(values)))
    return Block(first.start, first.height, values, rows, users)


def _like(tensor: Tensor, array: object) -> Tensor:
    return torch.as_tensor(array, dtype=tensor.dtype, device=tensor.device)
