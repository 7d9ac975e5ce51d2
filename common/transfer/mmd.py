"""Five-kernel maximum mean discrepancy (Eq. 6) and its gradient, without autograd or host syncs.

The bandwidths are the mean squared distance between distinct vectors times 4, 2, 1, 1/2 and 1/4,
and are constants to the gradient. Each kernel is then the square of the one before.
"""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

KERNELS = 5
_CPU_TILE = 128  # rows whose kernel values stay in the cache


def mmd(
    target: Tensor, source: Tensor, *, value: bool = True, gradient: bool = True
) -> tuple[Tensor, Tensor]:
    """Squared MMD and its gradient by `target`; the one not asked for is skipped and left zero.

    `target` is [blocks, n, dim] and `source` [blocks, m, dim]. One block gives Eq. 6 exactly.
    With more, only vectors of the same block meet: for shuffled vectors that is an unbiased
    estimate of Eq. 6 over all of them, at 1/blocks of the cost.
    """
    blocks, n, dim = target.shape
    m = source.shape[1]
    points, scale = _rescaled(torch.cat([target, source], 1))
    norms = torch.linalg.vecdot(points, points)[..., None]
    ones = torch.ones_like(norms)
    right = torch.cat([points, ones, norms], 2)
    left = torch.cat([2 * points, -norms, -ones], 2)  # left @ right.mT is minus squared distances
    target_pair, source_pair = _pair_weight(blocks, n), _pair_weight(blocks, m)
    cross_pair = 1 / (blocks * n * m)
    signed = right[..., : dim + 1] * -cross_pair
    signed[:, :n] *= -target_pair / cross_pair
    pulls = target.new_zeros(blocks, n, dim + 1)
    sums = target.new_zeros(3, dtype=torch.float64)  # target-target, source-source, across

    # The kernel is symmetric, so a tile of rows meets only itself and the rows after it.
    for start, stop in _tiles(n, m if value else 0, target.is_cpu):
        own, end = stop - start, (n if start < n else n + m) - start
        widest = torch.bmm(left[:, start:stop], right[:, start:].mT).exp2_()
        kernel, slope = _powers(widest, value, gradient and start < n)
        if kernel is not None:
            columns = kernel.sum((0, 1)).double()
            sums[int(start >= n)] += columns[:own].sum() + 2 * columns[own:end].sum()
            sums[2] += columns[end:].sum()
        if slope is not None:
            pulls[:, start:stop] += torch.bmm(slope, signed[:, start:])
            if stop < n:
                pulls[:, stop:] += torch.bmm(slope[..., own:end].mT, signed[:, start:stop])

    slopes = torch.addcmul(pulls[..., :dim], pulls[..., dim:], points[:, :n], value=-1)
    slopes *= 4 * math.log(2) / KERNELS * scale
    if not value:
        return target.new_zeros(()), slopes
    sums /= KERNELS
    within_target = target_pair * (sums[0] - blocks * n) + 1 / (blocks * n)
    within_source = source_pair * (sums[1] - blocks * m) + 1 / (blocks * m)
    return (within_target + within_source - 2 * cross_pair * sums[2]).to(target.dtype), slopes


def _rescaled(points: Tensor) -> tuple[Tensor, Tensor]:
    """Centre and scale in place, so that the widest kernel is 2 ** -(squared distance)."""
    flat = points.flatten(0, 1)
    flat -= flat.mean(0)
    mean_squared_distance = 2 * flat.square().sum() / (len(flat) - 1)
    scale = (4 * math.log(2) * mean_squared_distance.clamp_min(1e-24)).rsqrt()
    return points.mul_(scale), scale


def _pair_weight(blocks: int, size: int) -> float:
    """Weigh two vectors of one set in one block: 1 / size^2 if there is one block."""
    total = blocks * size
    return (total - 1) / (total**2 * (size - 1)) if size > 1 else 1.0


def _tiles(n: int, m: int, small: bool) -> Iterator[tuple[int, int]]:
    for first, count in ((0, n), (n, m)):
        parts = max(1, count // _CPU_TILE) if small else 1
        for part in range(parts if count else 0):
            yield first + part * count // parts, first + (part + 1) * count // parts


def _powers(widest: Tensor, value: bool, gradient: bool) -> tuple[Tensor | None, Tensor | None]:
    """Sums over p = 1, 2, 4, 8, 16 of k^p (the kernel) and of p k^p (its slope)."""
    power = widest * widest
    slope = torch.add(widest, power, alpha=2, out=None if value else widest) if gradient else None
    kernel = widest.add_(power) if value else None
    for exponent in (4, 8):
        power.mul_(power)
        if kernel is not None:
            kernel.add_(power)
        if slope is not None:
            slope.add_(power, alpha=exponent)
    return (
        None if kernel is None else kernel.addcmul_(power, power),
        None if slope is None else slope.addcmul_(power, power, value=16),
    )
