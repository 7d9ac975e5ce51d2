"""MetaFRS's matching read-out: a user's own errors, weighted by likeness to the item asked for."""

import math

import torch
from torch import Tensor

from common.autodiff.lists import Lists
from common.autodiff.padding import Padded, bucket_sizes
from common.models.base import EMBEDDING

_SHARPNESS = 8.0
# The weight of "no support item matches", against 1 for a perfect match.
_NO_MATCH = 0.27
# The ridge leaves little in a short history's residuals but noise.
_HALF_TRUSTED_HISTORY = 50.0
# An embedding shorter than this has no direction to speak of, and matches less.
_LEAST_NORM = 0.2


@torch.no_grad()
def match(query: Lists, support: Lists, residuals: Tensor) -> Tensor:
    """For each item of `query`, the support's residuals under a softmax of cosines.

    It is a constant to the gradient. Trained through, it teaches embeddings to memorise ratings.
    """
    packing, directions = support.table.packing, support.table.mapped(_directions)
    buckets = bucket_sizes(support.users.sizes, query.users.sizes, packing.waste, packing.bucket)
    known, asked = Padded(support, buckets), Padded(query, buckets)
    # Stored by columns, which BLAS multiplies five times as fast at this shape.
    values = torch.stack([known.filled(residuals), known.filled(torch.ones_like(residuals))]).T
    blocks = zip(known.blocks(values), known.rows(directions), asked.rows(directions), strict=True)
    total, weight = asked.unpadded(_attend(*block, packing.bucket) for block in blocks).unbind(1)
    trust = support.counts[:, 0] / (support.counts[:, 0] + _HALF_TRUSTED_HISTORY)
    return query.users.spread(trust) * total / (weight + _NO_MATCH * math.exp(_SHARPNESS))


def _attend(values: Tensor, keys: Tensor, queries: Tensor, most: int) -> Tensor:
    """[users, S, 2], [users, S, dim] and [users, Q, dim] to [users, Q, 2]."""
    users, height, width = len(keys), keys.shape[1], queries.shape[1]
    if users * height * width > most and width > 1:  # Halves, until the weights fit the cache.
        return torch.cat([_attend(values, keys, half, most) for half in queries.chunk(2, 1)], 1)
    return torch.bmm(torch.bmm(queries, keys.mT).exp2_(), values)


def _directions(rows: Tensor) -> Tensor:
    """Of such a length that 2 to the product of two is exp(sharpness * cosine)."""
    embeddings = rows[:, EMBEDDING:]
    norms: Tensor = torch.linalg.vector_norm(embeddings, dim=1, keepdim=True)
    return embeddings * (math.sqrt(_SHARPNESS / math.log(2)) / norms.clamp_(min=_LEAST_NORM))
