"""The one way out of a client: every update is made finite, clipped once and noised here."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch

from common.arrays import Floats, Ints
from common.privacy.mechanisms.base import AdditiveMechanism
from common.privacy.noise import Noise
from common.privacy.paper import paper_noised
from common.privacy.plan import Plan
from common.updates import Block, Updates

# Rounding must not carry a clipped norm past the clip.
_MARGIN = 1 - 1e-5
_FLOATS_AT_ONCE = 2**21

Batches = Iterable[tuple[Ints, Updates]]
"""Each batch's places in the cohort, and its updates."""


@dataclass
class Tally:
    """The experimenter's view of a simulated upload. It is never part of a reply."""

    users: int = 0
    clipped: int = 0
    non_finite: int = 0
    signal_energy: float = 0.0
    noise_energy: float = 0.0


def upload(
    plan: Plan,
    batches: Batches,
    shape: tuple[int, int],
    clip: float,
    noise: Noise,
    *,
    may_sum_noise: bool = False,
) -> tuple[Floats, Tally]:
    """What a node sends for a cohort of `shape`: its users, and the length of one's update.

    That is the sum of their uploads or, if these are sampled, a row for each. Under a guarantee
    it is in units of the clip, so no value of `clip` can weaken the noise.
    """
    users, size = shape[0], plan.sent_size(shape[1])
    tally = Tally(users)
    prepared = ((places, _prepared(plan, each, clip, noise, tally)) for places, each in batches)
    mechanism = plan.budget.mechanism if plan.budget.guaranteed else None
    multiplier = plan.budget.noise_multiplier
    clean: Floats
    if plan.sample_size:
        # Batches are ordered by length of history, which the order of the rows must not show.
        clean = np.zeros((users, size), dtype=np.float32)
        for places, updates in prepared:
            clean[places] = updates.vectors().cpu().numpy()
        sent = mechanism.randomise(clean, multiplier, noise) if mechanism else clean
    elif mechanism is None:
        sent = clean = _sum(prepared, size)
    elif may_sum_noise and isinstance(mechanism, AdditiveMechanism):
        clean = _sum(prepared, size)
        sent = mechanism.randomise_sum(clean, users, multiplier, noise)
    else:
        clean, sent = np.zeros(size, dtype=np.float32), np.zeros(size, dtype=np.float32)
        for vectors in _whole_vectors(prepared, size):
            clean += vectors.sum(axis=0)
            sent += mechanism.randomise(vectors, multiplier, noise).sum(axis=0)
    tally.signal_energy = _energy(clean)
    tally.noise_energy = _energy(sent - clean) if mechanism else 0.0
    return sent.astype(np.float32, copy=False), tally


def _prepared(plan: Plan, updates: Updates, clip: float, noise: Noise, tally: Tally) -> Updates:
    norms = updates.norms(plan.budget.norm)
    if broken := int((~norms.isfinite()).sum()):
        tally.non_finite += broken
        updates, norms = updates.zeroed(~norms.isfinite()), norms.nan_to_num(0, 0, 0)
    if plan.budget.privacy == "none":
        return updates
    if plan.budget.privacy == "paper":
        updates, clipped = paper_noised(updates, clip, plan, noise)
        tally.clipped += clipped
        return updates
    tally.clipped += int((norms > clip / _MARGIN).sum())
    scaled = updates.scaled(_MARGIN * gradient_room(plan) / norms.clamp(min=clip))
    if not plan.count_weight:
        return scaled
    # A user with no data abstains: under central, that user's whole upload must be zero.
    votes = plan.count_weight * _MARGIN * torch.where(norms > clip, -1.0, norms.sign())
    return Updates(updates.size + 1, [*scaled.blocks, Block.dense(updates.size, votes)])


def gradient_room(plan: Plan) -> float:
    """The norm left to the gradient by an adaptive clip's vote, which shares its vector."""
    return float((1 - plan.count_weight**plan.budget.norm) ** (1 / plan.budget.norm))


def _sum(batches: Batches, size: int) -> Floats:
    total = None
    for _, updates in batches:
        total = updates.blocks[0].values.new_zeros(size) if total is None else total
        updates.add_to(total)
    return np.zeros(size, dtype=np.float32) if total is None else total.cpu().numpy()


def _whole_vectors(batches: Batches, size: int) -> Iterable[Floats]:
    step = max(1, _FLOATS_AT_ONCE // size)
    for _, updates in batches:
        for first in range(0, len(updates), step):
            yield updates.vectors(first, step).cpu().numpy()


def _energy(values: Floats) -> float:
    return float(np.vdot(values, values))
