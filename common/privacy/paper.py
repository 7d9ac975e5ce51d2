"""Eq. 5 of the MetaFRS paper, for reproducing and attacking it. It guarantees nothing."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from common.privacy.noise import Noise
from common.privacy.plan import Plan
from common.updates import Block, Updates


def paper_noised(updates: Updates, clip: float, plan: Plan, noise: Noise) -> tuple[Updates, int]:
    """Clip each coordinate, and add Laplace noise in proportion to the user's mean |gradient|.

    Only the rows that a user touched are noised and sent. Also counts the users clipped.
    """
    blocks = updates.blocks
    if plan.pseudo_items:
        blocks = [_with_pseudo_rows(blocks[0], plan.pseudo_items, noise), *blocks[1:]]
    masks = [_sent(block) for block in blocks]
    sent = sum(mask.sum((1, 2)) for mask in masks)
    strength = plan.budget.noise_multiplier * Updates(updates.size, blocks).norms(1) / sent
    noised = []
    for block, mask in zip(blocks, masks, strict=True):
        draws = _like(block.values, noise.laplace(np.zeros(block.values.shape, np.float32), 1.0))
        values = block.values.clamp(-clip, clip) + strength[:, None, None] * draws * mask
        noised.append(replace(block, values=values))
    largest = torch.stack([block.values.flatten(1).abs().amax(1) for block in blocks]).amax(0)
    return Updates(updates.size, noised), int((largest > clip).sum())


def _sent(block: Block) -> Tensor:
    if block.rows is None:
        return torch.ones_like(block.values)
    return (block.rows < block.height).unsqueeze(2).expand_as(block.values).to(block.values.dtype)


def _with_pseudo_rows(block: Block, count: int, noise: Noise) -> Block:
    """Add rows for random items, with the mean and spread of the user's real rows."""
    assert block.rows is not None
    users, _, width = block.values.shape
    real = _sent(block).sum(1, keepdim=True).clamp(min=1)
    mean = block.values.sum(1, keepdim=True) / real
    spread = (block.values.square().sum(1, keepdim=True) / real - mean**2).clamp(min=0).sqrt()
    draws = _like(block.values, noise.gaussian(np.zeros((users, count, width), np.float32), 1.0))
    rows = _like(block.rows, noise.integers(block.height, users * count).reshape(users, count))
    values = torch.cat([block.values, mean + spread * draws], dim=1)
    return replace(block, values=values, rows=torch.cat([block.rows, rows], dim=1))


def _like(tensor: Tensor, array: object) -> Tensor:
    return torch.as_tensor(array, dtype=tensor.dtype, device=tensor.device)
