"""MetaFRS's matching read-out: a user's residuals, weighted by similarity to the query item."""

import math

import torch
from torch import Tensor

from common.autodiff.lists import Lists
from common.autodiff.padding import Padded, bucket_sizes
from common.models.base import EMBEDDING

_INVERSE_TEMPERATURE = 8.0
# The weight of "no support item matches", against 1 for a perfect match.
_NO_MATCH = 0.27
# The ridge leaves little in a short history's residuals but noise.
_HALF_WEIGHT_HISTORY = 50.0
# An embedding shorter than this has no direction to speak of, and matches less.
_LEAST_NORM = 0.2


@torch.no_grad()
def match(query: Lists, support: Lists, residuals: Tensor) -> Tensor:
    """For each query item, average the support's `residuals` under a softmax of cosines.

    Takes one residual for each support item, and returns one value for each query item. It is a
    constant to the gradient: trained through, it teaches embeddings to memorise ratings.
    """
    packing, directions = support.table.packing, support.table.mapped(_directions)
    buckets = bucket_sizes(support.users.sizes, query.users.sizes, packing.waste, packing.bucket)
    keys, queries = Padded(support, buckets), Padded(query, buckets)
    # Stored by columns, which BLAS multiplies five times as fast at this shape.
    values = torch.stack([keys.filled(residuals), keys.filled(torch.ones_like(residuals))]).T
    blocks = zip(keys.blocks(values), keys.rows(directions), queries.rows(directions), strict=True)
    total, weight = queries.unpadded(_attend(*block, packing.bucket) for block in blocks).unbind(1)
    shrinkage = support.counts[:, 0] / (support.counts[:, 0] + _HALF_WEIGHT_HISTORY)
    weight = weight + _NO_MATCH * math.exp(_INVERSE_TEMPERATURE)
    return query.users.repeat(shrinkage) * total / weight


def _attend(values: Tensor, keys: Tensor, queries: Tensor, most: int) -> Tensor:
    """Sum `values` under unnormalised attention, whose weights are 2 ** (query . key).

    Takes [users, S, 2], [users, S, dim] and [users, Q, dim], and returns [users, Q, 2].
    """
    users, height, width = len(keys), keys.shape[1], queries.shape[1]
    if users * height * width > most and width > 1:  # Halves, until the weights fit the cache.
        return torch.cat([_attend(values, keys, half, most) for half in queries.chunk(2, 1)], 1)
    return torch.bmm(torch.bmm(queries, keys.mT).exp2_(), values)


def _directions(rows: Tensor) -> Tensor:
    """Scale embeddings so that 2 to the dot product of two is exp(cosine / temperature)."""
    embeddings = rows[:, EMBEDDING:]
    norms: Tensor = torch.linalg.vector_norm(embeddings, dim=1, keepdim=True)
    length = math.sqrt(_INVERSE_TEMPERATURE / math.log(2))
    return embeddings * (length / norms.clamp_(min=_LEAST_NORM))
