"""Inference on the device: adapt a trained model to a history, then score or rank items."""

import numpy as np
import torch
from torch import Tensor

from common.arrays import Floats, Ints
from common.autodiff.lists import Lists
from common.autodiff.ragged import Ragged
from common.data.histories import Groups, Histories
from common.models.base import Adapted
from common.models.episodes import lists_of
from common.models.snapshot import Snapshot

# Bounds on one step's memory: approximate scores, and items that are scored in full.
_APPROXIMATE_AT_ONCE = 2**23
_SCORED_AT_ONCE = 2**16
_LEAST_SHORTLIST = 50


@torch.no_grad()
def predict(snapshot: Snapshot, histories: Histories, owners: Ints, items: Ints) -> Floats:
    """Predict, in model units, for pairs of a position in `histories` and a catalogue index."""
    pairs, order = Groups.of(owners, items, len(histories))
    scores = np.empty(len(items), dtype=np.float32)
    asking = np.flatnonzero(np.diff(pairs.offsets))
    for batch in snapshot.batches(histories, asking, pairs.sizes(asking)):
        indices = pairs.positions(batch)
        query = snapshot.lists(snapshot.items, pairs.sizes(batch), pairs.members[indices])
        scores[order[indices]] = _adapt(snapshot, histories, batch)[0].score(query).cpu().numpy()
    return scores


@torch.no_grad()
def recommend(
    snapshot: Snapshot, histories: Histories, top: int, count: int
) -> tuple[Ints, Floats]:
    """Each user's best unrated items among the first `count`, and their scores, as [users, top].

    A score is -inf once no item is left.
    """
    top = min(top, count)
    best_items = np.empty((len(histories), top), dtype=np.int64)
    best_scores = np.empty((len(histories), top), dtype=np.float32)
    at_once = max(1, _APPROXIMATE_AT_ONCE // count)
    for batch in snapshot.batches(histories, np.arange(len(histories))):
        for owners in np.split(batch, range(at_once, len(batch), at_once)):
            adapted, rated = _adapt(snapshot, histories, owners)
            approximate, candidates = _shortlist(snapshot, adapted, rated, top, count)
            scores = _scores(snapshot, adapted, candidates)
            scores, indices = scores.masked_fill(approximate.isneginf(), -torch.inf).topk(top)
            best_items[owners] = candidates.gather(1, indices).cpu().numpy()
            best_scores[owners] = scores.cpu().numpy()
    return best_items, best_scores


def _shortlist(
    snapshot: Snapshot, adapted: Adapted, rated: Lists, top: int, count: int
) -> tuple[Tensor, Tensor]:
    """Pick each user's candidates [B, K] to be scored in full, by their output layer alone.

    Returns their approximate scores, which are -inf for rated items, and the candidates.
    """
    length = count
    if adapted.head is None:
        approximate = snapshot.items.rows.new_zeros(len(rated.users), count + 1)
    else:
        approximate = adapted.head @ snapshot.items.rows[: count + 1].T
        length = min(count, max(_LEAST_SHORTLIST, 5 * top))
    approximate[rated.users.owners, rated.indices.clamp(max=count)] = -torch.inf
    return approximate[:, :count].topk(length, sorted=False)


def _adapt(snapshot: Snapshot, histories: Histories, owners: Ints) -> tuple[Adapted, Lists]:
    graphs, _ = snapshot.subgraphs(histories, owners, lists_of(histories, owners))
    return snapshot.model.adapt(snapshot.weights_for(len(owners)), graphs), graphs.items


def _scores(snapshot: Snapshot, adapted: Adapted, items: Tensor) -> Tensor:
    """Score K `items` for each user in full: [B, K] to [B, K]."""
    scores = []
    for part in items.split(max(1, _SCORED_AT_ONCE // len(items)), dim=1):
        users = Ragged(np.full(len(part), part.shape[1]), snapshot.device)
        scores.append(adapted.score(Lists(snapshot.items, users, part.flatten())).view(part.shape))
    return torch.cat(scores, 1)
