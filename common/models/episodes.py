"""Users' support and query sets, padded into batches of like length."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from common.arrays import Bools, Floats, Ints
from common.config.model import ModelSettings
from common.data.histories import Groups, Histories
from common.plugins import is_plugin
from common.randomness import keyed_uniform

MOST_NEIGHBOURS = 64


@dataclass(frozen=True)
class BatchLimits:
    """A batch grows until its padding costs more than starting another, or it gets too large."""

    padding: int
    rows: int


CPU_BATCHES = BatchLimits(padding=2500, rows=16_000)
GPU_BATCHES = BatchLimits(padding=200_000, rows=500_000)


@dataclass(frozen=True)
class ItemLists:
    """One list of items for each user, laid end to end, with ratings beside them."""

    sizes: Ints
    items: Ints
    ratings: Floats

    def where(self, kept: Bools) -> "ItemLists":
        counted = np.concatenate([[0], np.cumsum(kept)])[np.cumsum(self.sizes)]
        places = np.flatnonzero(kept)
        return ItemLists(np.diff(counted, prepend=0), self.items[places], self.ratings[places])


@dataclass(frozen=True)
class Episodes:
    """A batch of B users. The first `support` columns are the support set, the rest the query.

    Of a catalogue of n items, index n + i is item i seen by its features alone, and 2n is padding.
    """

    owners: Ints
    """[B] positions in the histories"""
    users: Ints
    """[B] places in the roster, or -1"""
    items: Ints
    ratings: Floats
    support: int
    neighbours: Ints | None
    """[B, K] places in the roster, padded with -1"""


def longest_first(histories: Histories, owners: Ints) -> Ints:
    return owners[np.argsort(-histories.rated.sizes(owners), kind="stable")]


def lists_of(histories: Histories, owners: Ints) -> ItemLists:
    places = histories.rated.positions(owners)
    sizes = histories.rated.sizes(owners)
    return ItemLists(sizes, histories.rated.members[places], histories.ratings[places])


def draw_sets(
    histories: Histories,
    owners: Ints,
    settings: ModelSettings,
    catalogue_size: int,
    seed: int,
    round_number: int,
) -> tuple[ItemLists, ItemLists]:
    """Split each history into a support and a query set, by draws that are that user's alone."""
    whole = lists_of(histories, owners)
    users = np.repeat(histories.users[owners], whole.sizes)
    draws = keyed_uniform(users, whole.items, seed, "episode", round_number)
    # The low digits of a draw are as good as a second draw.
    low_digits = draws * 4096
    featureless = low_digits - np.floor(low_digits) < settings.id_dropout
    whole = ItemLists(whole.sizes, whole.items + catalogue_size * featureless, whole.ratings)
    if whole.sizes.max() > settings.max_history:
        draws *= np.repeat(np.maximum(whole.sizes / settings.max_history, 1), whole.sizes)
    if is_plugin(settings.method):
        return _stepped_sets(whole, draws, settings)
    in_query = draws < settings.query_share
    return whole.where(~in_query & (draws < 1)), whole.where(in_query)


def _stepped_sets(
    whole: ItemLists, draws: Floats, settings: ModelSettings
) -> tuple[ItemLists, ItemLists]:
    """Supports of 1, 2, 3, 4, 6, 8, 12, 16... items, so that many users need no padding."""
    kept = np.minimum(whole.sizes, settings.max_history)
    support = ((1 - settings.query_share) * kept).astype(np.int64)
    spare_bits = np.maximum(np.frexp(support)[1] - 2, 0)
    support = support >> spare_bits << spare_bits
    keys = np.repeat(np.arange(len(kept)) << 40, whole.sizes) + (draws * 2**24).astype(np.int64)
    ordered = np.append(np.sort(keys), np.iinfo(np.int64).max)
    starts = np.cumsum(whole.sizes) - whole.sizes
    in_support, is_kept = (
        keys < np.repeat(ordered[starts + count], whole.sizes) for count in (support, kept)
    )
    return whole.where(in_support), whole.where(is_kept & ~in_support)


def batched(
    histories: Histories,
    owners: Ints,
    support: ItemLists,
    query: ItemLists | None,
    catalogue_size: int,
    limits: BatchLimits,
) -> Iterator[Episodes]:
    """Cut `owners`, given longest first, into batches. The lists are in their order."""
    lists = [support] if query is None else [support, query]
    starts = [np.concatenate([[0], np.cumsum(part.sizes)]) for part in lists]
    first = 0
    while first < len(owners):
        end = first + _batch_size([part.sizes[first : first + 4096] for part in lists], limits)
        masks = [_mask(part.sizes[first:end]) for part in lists]
        spans = [slice(start[first], start[end]) for start in starts]
        pieces = list(zip(lists, spans, masks, strict=True))
        items = [_padded(part.items[span], mask, 2 * catalogue_size) for part, span, mask in pieces]
        ratings = [_padded(part.ratings[span], mask, 0) for part, span, mask in pieces]
        chosen = owners[first:end]
        yield Episodes(
            owners=chosen,
            users=histories.users[chosen],
            items=np.concatenate(items, axis=1, dtype=np.int64),
            ratings=np.concatenate(ratings, axis=1),
            support=masks[0].shape[1],
            neighbours=_neighbours(histories.trusted, chosen),
        )
        first = end


def _batch_size(sizes: list[Ints], limits: BatchLimits) -> int:
    width = sum(np.maximum.accumulate(np.maximum(part, 1)) for part in sizes)
    padded = np.arange(1, len(sizes[0]) + 1) * width
    wasted = padded - np.cumsum(sum(sizes))
    return max(1, int(((wasted <= limits.padding) & (padded <= limits.rows)).sum()))


def _mask(sizes: Ints) -> Bools:
    return np.arange(max(1, sizes.max())) < sizes[:, None]


def _padded(values: NDArray[Any], mask: Bools, fill: int) -> NDArray[Any]:
    padded = np.full(mask.shape, fill, dtype=values.dtype)
    padded[mask] = values
    return padded


def _neighbours(trusted: Groups, owners: Ints) -> Ints | None:
    if not len(trusted.members):
        return None
    sizes = np.minimum(trusted.sizes(owners), MOST_NEIGHBOURS)
    mask = _mask(sizes)
    places = trusted.offsets[owners, None] + np.arange(mask.shape[1])
    return _padded(trusted.members[places[mask]], mask, -1).astype(np.int64)
