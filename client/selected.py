"""Shaping a gradient so that little of it is lost to the noise. Privacy does not rest on this."""

import torch
from torch import Tensor

from common.models.base import HeldOut
from common.requests import HISTORY_SHARE, Request
from common.updates import Block, Updates


def selected_row(held_out: HeldOut, emphasis: Tensor, request: Request) -> Tensor:
    """[N, 2 + factors]: each rated item's curvature, bias gradient and factor gradients.

    `emphasis` [N] is a public weight for each item. Each part is scaled to its full share of the
    clip, since norm left unused would be signal lost.
    """
    order, shares, users = request.plan.budget.norm, request.shares, held_out.items.users
    gradients = (emphasis * held_out.errors).unsqueeze(1) * held_out.slopes
    curvature = shares.curvature * (1 - HISTORY_SHARE * request.plan.tells_history)
    parts = (
        (emphasis.unsqueeze(1), curvature),
        (gradients[:, :1], shares.bias),
        (gradients[:, 1:], shares.factors),
    )
    scaled = []
    for values, share in parts:
        norms = users.total(values.abs().pow(order).sum(1)) ** (1 / order)
        # Rounding errors vary with the batch, so a part that is nothing else must stay small.
        scales = request.clip * share ** (1 / order) / norms.clamp(min=1e-3)
        scaled.append(values * users.spread(scales).unsqueeze(1))
    return torch.cat(scaled, dim=1)


def brevity(held_out: HeldOut, request: Request) -> Tensor:
    """[B, 1]: one over the root of each user's number of ratings, or zero for none."""
    counts, order = held_out.items.counts, request.plan.budget.norm
    length = request.clip * (HISTORY_SHARE * request.shares.curvature) ** (1 / order)
    return (counts.sqrt() / counts.clamp(min=1)).mul(length)


def sign_of_largest(updates: Updates, offered: Tensor, slots: Tensor, clip: float) -> Updates:
    """Keep, as +clip or -clip, each user's largest entry among the coordinates `offered` [B, m].

    `slots` gives, for every coordinate, the one place in a row of `offered` where it could be.
    """
    found = updates.blocks[0].values.new_zeros(offered.shape)
    for block in updates.blocks:
        coordinates = block.coordinates()
        places = (slots[coordinates] + offered.shape[1] * block.users.owners[:, None]).flatten()
        hit = offered.flatten().index_select(0, places) == coordinates.flatten()
        found.view(-1).scatter_add_(0, places, block.values.flatten() * hit)
    largest = found.abs().argmax(1, keepdim=True)
    kept = torch.zeros_like(found).scatter_(1, largest, clip * found.gather(1, largest).sign())
    return Updates(offered.shape[1], [Block.dense(0, kept)])
