"""Each user's gradient of their query loss after adaptation, a batch at a time."""

import torch
from torch import Tensor

from common.models.base import BIAS, ONE, HeldOut
from common.models.episodes import Episodes
from common.models.layout import ENCODER, ITEM_TABLE, USER_TABLE, Layout
from common.models.snapshot import Snapshot
from common.updates import Block, Updates

RATINGS_PER_LOSS = 100
"""A summed loss is counted in hundreds of ratings, so that a gradient's norm is near 1."""


def user_gradients(snapshot: Snapshot, layout: Layout, episodes: Episodes) -> Updates:
    """Every user differentiates a copy of their own: of the rows they read, and of theta 2."""
    items, people = snapshot.tensor(episodes.items), snapshot.people(episodes)
    leaves = {ITEM_TABLE: snapshot.rows(items), **snapshot.weights_for(len(items))}
    if people is not None:
        leaves[USER_TABLE] = snapshot.user_rows[people]
    for leaf in leaves.values():
        leaf.requires_grad_()

    sizes = [episodes.support, items.shape[1] - episodes.support]
    support, query = leaves[ITEM_TABLE].split(sizes, dim=1)
    known, held_out = snapshot.tensor(episodes.ratings).to(query.dtype).split(sizes, dim=1)
    graphs = snapshot.subgraphs(support, known, people, leaves.get(USER_TABLE))
    weights = {name: leaves[name] for name in snapshot.weights}
    predictions = snapshot.model.adapt(weights, graphs).score(query)
    to_predictions = _loss_slopes(snapshot, predictions.detach() - held_out, query.detach())
    found = torch.autograd.grad(
        predictions, list(leaves.values()), to_predictions, materialize_grads=True
    )
    gradients = dict(zip(leaves, found, strict=True))

    # A row is its table row plus its features times the encoder, so both take its gradient.
    to_rows, count = gradients.pop(ITEM_TABLE)[..., BIAS:], snapshot.catalogue_size
    to_table = to_rows * (items < count).to(to_rows.dtype).unsqueeze(2)
    to_encoder = torch.bmm(torch.nn.functional.embedding(items, snapshot.feature_rows).mT, to_rows)
    blocks = [Block(layout.starts[ITEM_TABLE], count, to_table, items.clamp(max=count))]
    if people is not None:
        height = layout.shapes[USER_TABLE][0]
        values = gradients.pop(USER_TABLE) * (people >= 0).unsqueeze(2)
        blocks.append(Block(layout.starts[USER_TABLE], height, values, people % (height + 1)))
    dense = [values.reshape(len(items), -1) for values in (to_encoder, *gradients.values())]
    return Updates(layout.size, [*blocks, Block.dense(layout.starts[ENCODER], torch.cat(dense, 1))])


def query_errors(snapshot: Snapshot, episodes: Episodes, columns: int) -> HeldOut:
    """The query set's errors and slopes, for a model with no closed form for holding out."""
    query = snapshot.rows(snapshot.tensor(episodes.items[:, episodes.support :])).requires_grad_()
    with torch.no_grad():
        weights = snapshot.weights_for(len(query))
        adapted = snapshot.model.adapt(weights, snapshot.support_of(episodes))
    predictions = adapted.score(query)
    (slopes,) = torch.autograd.grad(predictions.sum(), query)
    errors = predictions.detach() - snapshot.tensor(episodes.ratings[:, episodes.support :])
    return HeldOut(errors * query.detach()[..., ONE], slopes[..., BIAS : BIAS + columns])


def _loss_slopes(snapshot: Snapshot, errors: Tensor, query: Tensor) -> Tensor:
    """The derivative of Eq. 4, or of half the whole history's summed loss, by the predictions."""
    settings, mask = snapshot.model.settings, query[..., ONE]
    if settings.loss == "mean":
        return errors * mask * (2 / mask.sum(1, keepdim=True).clamp(min=1))
    return errors * mask / (settings.query_share * RATINGS_PER_LOSS)
