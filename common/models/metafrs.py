"""MetaFRS: graph attention proposes a user's output layer, and their own ratings adapt it."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import leaky_relu, pad

from common.arrays import Floats, Ints
from common.models.base import (
    BIAS,
    EMBEDDING,
    ONE,
    USUAL_RATING,
    Adapted,
    HeldOut,
    Recommender,
    Subgraphs,
    Weights,
)
from common.models.ridge import dot, hold_out_each, ridge

_LEAK = 0.2
# An average of embeddings is small beside one embedding.
_POOL_GAIN = 3.0
# Fixed, since a learned one would let embeddings grow their way around the server's L2.
_EMBEDDING_PENALTY = 3.0
_SHARPNESS = 8.0
# The weight of "no support item matches", against 1 for a perfect match.
_NO_MATCH = 0.27
# The ridge leaves little in a short history's residuals but noise.
_HALF_TRUSTED_HISTORY = 50.0
# An embedding shorter than this has no direction to speak of, and matches less.
_LEAST_NORM = 0.2
# Scalars are stored divided by this, so that they learn as fast as they need to.
_SCALAR_GAIN = 3.0
_CACHED_FLOATS = 2**17


class MetaFRS(Recommender):
    @property
    def uses_own_row(self) -> bool:
        return self.settings.user_table

    @property
    def uses_graph(self) -> bool:
        return self.settings.neighbours == "graph"

    @property
    def holds_out_each(self) -> bool:
        return self.settings.adaptation == "ridge"

    def initial_weights(self, random: np.random.Generator) -> dict[str, Floats]:
        """Untrained, the model is a ridge on public features with a matching read-out."""
        settings, dim = self.settings, self.settings.dim
        width = EMBEDDING + dim
        weights: dict[str, Floats] = {"output": np.pad([USUAL_RATING, 1.0], (0, dim))}
        joined = 1 + (dim if self.uses_own_row else 0)
        if settings.item_attention:
            weights["item_attention"] = np.zeros(width + 1)
            joined += 2 * width
        if settings.neighbours != "none":
            weights["neighbour_attention"] = np.zeros(dim)
            joined += dim
            if not self.uses_graph:
                weights["prototypes"] = 0.1 * random.normal(size=(settings.prototypes, dim))
        weights["aggregation"] = np.zeros((joined, width))
        if settings.adaptation == "ridge":
            weights["log_penalty"] = np.log([2.0, 8.0]) / _SCALAR_GAIN
        if settings.matching:
            weights["matching_gate"] = np.array([0.42 / _SCALAR_GAIN])
        return weights

    def adapt(self, weights: Weights, graphs: Subgraphs) -> Adapted:
        if self.settings.adaptation == "gradient":
            weights = self._descend(weights, graphs)
        head = prior = self._aggregate(weights, graphs)
        if self.settings.adaptation == "ridge":
            head, residuals = ridge(graphs.rows, graphs.ratings, prior, self._penalty(weights))
            if not self.settings.second_order:
                head = prior + (head - prior).detach()
        else:
            residuals = (graphs.ratings - dot(graphs.rows, head)).detach()

        def score(query: Tensor) -> Tensor:
            if not self.settings.matching:
                return dot(query, head)
            gate = _SCALAR_GAIN * weights["matching_gate"]
            return torch.addcmul(dot(query, head), gate, _match(query, graphs, residuals))

        return Adapted(score, head)

    def hold_out_each(self, weights: Weights, graphs: Subgraphs, columns: int) -> HeldOut:
        """Exact for the ridge. Attention still sees the whole history; the read-out is left out."""
        prior = self._aggregate(weights, graphs)
        return hold_out_each(graphs.rows, graphs.ratings, prior, self._penalty(weights), columns)

    def few_weights(self, factors: int) -> dict[str, Ints]:
        """The usual rating, the gate, and each trained column's attention and aggregation."""
        width = EMBEDDING + self.settings.dim
        trained = np.arange(BIAS, EMBEDDING + factors)
        chosen = {"output": np.array([ONE])}
        if self.settings.matching:
            chosen["matching_gate"] = np.array([0])
        if self.settings.item_attention:
            chosen |= {"item_attention": trained, "aggregation": trained * (width + 1)}
        return chosen

    def _aggregate(self, weights: Weights, graphs: Subgraphs) -> Tensor:
        """Eq. 3: the output layer [B, 2 + dim] that the subgraph suggests."""
        return _propose(weights, self._summarise(weights, graphs))

    def _summarise(self, weights: Weights, graphs: Subgraphs) -> Tensor:
        """The attention's sums, joined with the user's own row and their history's length."""
        mask = graphs.mask
        count = mask.sum(1, keepdim=True).clamp(min=1)
        parts, own = [], graphs.own
        if self.settings.item_attention:
            centred = graphs.ratings - graphs.ratings.sum(1, keepdim=True) / count
            pooled = _attend_to_items(weights["item_attention"], graphs.rows, centred, mask)
            parts.append(pooled)
            own = pooled[:, -self.settings.dim :] if own is None else own
        if self.settings.neighbours != "none":
            parts.append(_attend_to_neighbours(weights, graphs, own))
        if graphs.own is not None:
            parts.append(graphs.own)
        return torch.cat([*parts, count.log() / 2 - 2], dim=1)

    def _penalty(self, weights: Weights) -> Tensor:
        learned = (_SCALAR_GAIN * weights["log_penalty"]).exp()
        return pad(learned, (0, self.settings.dim), value=_EMBEDDING_PENALTY)

    def _descend(self, weights: Weights, graphs: Subgraphs) -> Weights:
        """Algorithm 1's inner loop: gradient steps of theta 2 on Eq. 4."""
        count = graphs.mask.sum(1, keepdim=True).clamp(min=1)
        second_order = self.settings.second_order and torch.is_grad_enabled()
        adapted = dict(weights)
        names = [name for name in weights if name != "matching_gate"]
        for _ in range(self.settings.inner_steps):
            with torch.enable_grad():
                if second_order:
                    current = adapted
                else:
                    current = {name: adapted[name].detach().requires_grad_() for name in names}
                summary = self._summarise(current, graphs)
                errors = dot(graphs.rows, _propose(current, summary)) - graphs.ratings
                steps = torch.autograd.grad(
                    (errors.square() / count).sum() / 2,
                    [current[name] for name in names],
                    create_graph=second_order,
                )
            # A step of the aggregation moves the output by the summary's squared length.
            gain = 1 + (summary if second_order else summary.detach()).square().sum(1)
            rate = self.settings.inner_rate / gain
            for name, step in zip(names, steps, strict=True):
                adapted[name] = adapted[name] - rate.view(-1, *[1] * (step.ndim - 1)) * step
        return adapted


def _propose(weights: Weights, summary: Tensor) -> Tensor:
    return weights["output"] + dot(weights["aggregation"].mT, summary)


def _attend_to_items(attention: Tensor, rows: Tensor, centred: Tensor, mask: Tensor) -> Tensor:
    """Eq. 1-2 over items. Returns the weighted sum of rows, then of rows times ratings."""
    on_row, on_rating = attention.split([rows.shape[2], 1], dim=1)
    shares = masked_softmax(
        leaky_relu(torch.addcmul(dot(rows, on_row), on_rating, centred), _LEAK), mask
    )
    values = _POOL_GAIN * torch.stack([mask, centred], dim=1)
    pooled = torch.bmm(shares.unsqueeze(1) * values, rows)
    return pooled.flatten(1)


def _attend_to_neighbours(weights: Weights, graphs: Subgraphs, own: Tensor | None) -> Tensor:
    """Eq. 1-2 over neighbours. Likeness to the user's own embedding favours the nearest."""
    others = weights["prototypes"] if graphs.neighbours is None else graphs.neighbours
    attention = weights["neighbour_attention"]
    scores = leaky_relu(dot(others, attention if own is None else attention + own), _LEAK)
    if graphs.neighbour_mask is None:
        return dot(others.mT, scores.softmax(1))
    return dot(others.mT, masked_softmax(scores, graphs.neighbour_mask))


def masked_softmax(scores: Tensor, mask: Tensor) -> Tensor:
    return scores.masked_fill(mask == 0, torch.finfo(scores.dtype).min).softmax(1)


@torch.no_grad()
def _match(query: Tensor, graphs: Subgraphs, residuals: Tensor) -> Tensor:
    """The matching read-out [B, Q]: support residuals, weighted by a softmax of cosines.

    It is a constant to the gradient. Trained through, it teaches embeddings to memorise ratings.
    """
    mask = graphs.mask
    keys, queries = _directions(graphs.rows, 1), _directions(query, _SHARPNESS / math.log(2))
    values = torch.stack([residuals, mask], dim=1)
    # A few users at a time, so that the weights stay in the processor's cache.
    step = len(keys) if keys.is_cuda else max(1, _CACHED_FLOATS // (mask.shape[1] * query.shape[1]))
    parts = zip(values.split(step), keys.split(step), queries.mT.split(step), strict=True)
    sums = [torch.bmm(value, torch.bmm(key, asked).exp2_()) for value, key, asked in parts]
    total, weight = torch.cat(sums).unbind(1)
    count = mask.sum(1, keepdim=True)
    trust = count / (count + _HALF_TRUSTED_HISTORY)
    return trust * total / (weight + _NO_MATCH * math.exp(_SHARPNESS))


def _directions(rows: Tensor, length: float) -> Tensor:
    embeddings = rows[..., EMBEDDING:]
    norms: Tensor = torch.linalg.vector_norm(embeddings, dim=2, keepdim=True)
    return embeddings * (length / norms.clamp_(min=_LEAST_NORM))
