"""The device's side after training: adapt to a history, then score or rank items."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from common.arrays import Floats, Ints
from common.data.histories import Groups, Histories
from common.models.base import Adapted, Subgraphs
from common.models.episodes import Episodes, ItemLists, lists_of, longest_first
from common.models.snapshot import Snapshot

# Bounds on one step's memory: users whose ratings are laid out, and entries of a score matrix.
_USERS_AT_ONCE = 8192
_ENTRIES_AT_ONCE = 2**22
_LEAST_SHORTLIST = 50


@torch.no_grad()
def predict(snapshot: Snapshot, histories: Histories, owners: Ints, items: Ints) -> Floats:
    """Scores in model units for pairs of a position in `histories` and a catalogue index."""
    asked, order = Groups.of(owners, items, len(histories))
    scores = np.empty(len(items), dtype=np.float32)
    for group in _groups(histories, np.flatnonzero(np.diff(asked.offsets))):
        wanted = asked.members[asked.positions(group)]
        query = ItemLists(asked.sizes(group), wanted, np.zeros(len(wanted), dtype=np.float32))
        for episodes in snapshot.batches(histories, group, lists_of(histories, group), query):
            padded = episodes.items[:, episodes.support :]
            found = _scores(snapshot, *_adapt(snapshot, episodes), snapshot.tensor(padded))
            real = padded < snapshot.catalogue_size
            scores[order[asked.positions(episodes.owners)]] = found.cpu().numpy()[real]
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
    at_once = max(1, 16 * _ENTRIES_AT_ONCE // count)
    for group in _groups(histories, np.arange(len(histories)), at_once):
        for episodes in snapshot.batches(histories, group, lists_of(histories, group), None):
            adapted, graphs = _adapt(snapshot, episodes)
            rated = snapshot.tensor(episodes.items).clamp(max=count)
            rough, candidates = _shortlist(snapshot, adapted, rated, top, count)
            scores = _scores(snapshot, adapted, graphs, candidates)
            scores, places = scores.masked_fill(rough.isneginf(), -torch.inf).topk(top)
            best_items[episodes.owners] = candidates.gather(1, places).cpu().numpy()
            best_scores[episodes.owners] = scores.cpu().numpy()
    return best_items, best_scores


def _shortlist(
    snapshot: Snapshot, adapted: Adapted, rated: Tensor, top: int, count: int
) -> tuple[Tensor, Tensor]:
    """Rough scores, -inf for what is rated, and the items worth scoring in full."""
    length = count
    if adapted.head is None:
        rough = snapshot.item_rows.new_zeros(len(rated), count + 1)
    else:
        rough = adapted.head @ snapshot.item_rows[: count + 1].T
        length = min(count, max(_LEAST_SHORTLIST, 5 * top))
    rough.scatter_(1, rated, -torch.inf)
    return rough[:, :count].topk(length, sorted=False)


def _groups(histories: Histories, owners: Ints, most: int = _USERS_AT_ONCE) -> Iterator[Ints]:
    ordered, step = longest_first(histories, owners), min(most, _USERS_AT_ONCE)
    return (ordered[first : first + step] for first in range(0, len(ordered), step))


def _adapt(snapshot: Snapshot, episodes: Episodes) -> tuple[Adapted, Subgraphs]:
    graphs = snapshot.support_of(episodes)
    return snapshot.model.adapt(snapshot.weights_for(len(episodes.users)), graphs), graphs


def _scores(snapshot: Snapshot, adapted: Adapted, graphs: Subgraphs, items: Tensor) -> Tensor:
    step = max(1, _ENTRIES_AT_ONCE // graphs.ratings.numel())
    return torch.cat([adapted.score(snapshot.rows(part)) for part in items.split(step, dim=1)], 1)
