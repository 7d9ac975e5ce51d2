"""Telling from the ids that a table's user and item columns are the wrong way round."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from common.arrays import Texts
from common.errors import InputError
from common.given.ids import LEAST_IDS, Known

_MOST_OF_THE_CATALOGUE = 0.75
_SAMPLE = 20_000


@dataclass(frozen=True)
class ColumnOrder:
    """Judges whether a table's user and item columns are swapped, by the ids that a run knows.

    `users` and `items` are the distinct ids as read. Both are often numbered from 1, so numbers
    must match in quantity, and are weaker evidence than a header. `is_named` tells whether a header
    or an option gave the order.
    """

    users: Texts
    items: Texts
    known_users: Known
    known_items: Known
    is_named: Callable[[], bool]

    @cached_property
    def is_swapped(self) -> bool:
        if not self._has_evidence or self._gain <= 0:
            return False
        is_clear = self._gain > 0.5 and self._items_as_items < 0.5
        if is_clear and (self._are_words or self._items_as_users >= 0.5):
            return True
        return (self._gain > 0.5 or self._users_span_catalogue) and not self.is_named()

    def check(self, name: str) -> None:
        """Refuse a table whose columns are swapped, and warn if they may be."""
        fix = (
            "If it has no header, give the order with --columns, as in item,user,rating or "
            "user,item,rating; else name them with --user-column and --item-column"
        )
        message = f"{name} seems to have its user and item columns swapped: its users are ids of"
        if self.is_swapped:
            raise InputError(f"{message} items in {self.known_items.place}. {fix}")
        if self._has_evidence and self._gain >= 0 and self._is_doubtful():
            warnings.warn(f"{message} items too. {fix}", stacklevel=2)

    def _is_doubtful(self) -> bool:
        fits_crossed = self._users_as_items == self._items_as_users == 1 and self._gain > 0
        return fits_crossed or (self._users_span_catalogue and not self.is_named())

    @cached_property
    def _users_as_items(self) -> float:
        return _share(self.users, self.known_items)

    @cached_property
    def _items_as_items(self) -> float:
        return _share(self.items, self.known_items)

    @cached_property
    def _items_as_users(self) -> float:
        return _share(self.items, self.known_users)

    @cached_property
    def _gain(self) -> float:
        """How much better the ids would match the other way round, from -2 to 2."""
        straight = self._items_as_items + _share(self.users, self.known_users)
        return self._users_as_items + self._items_as_users - straight

    @property
    def _are_words(self) -> bool:
        return not any(one[:1].isdigit() for one in self.users)

    @property
    def _has_evidence(self) -> bool:
        return self._users_as_items >= 0.5 and (len(self.users) >= LEAST_IDS or self._are_words)

    @property
    def _users_span_catalogue(self) -> bool:
        """Whether the users are items one and all, and more of the catalogue than the items are."""
        least = _MOST_OF_THE_CATALOGUE * len(self.known_items.ids)
        count = len(self.users)
        is_wider = count >= least and count > round(self._items_as_items * len(self.items))
        return self._users_as_items == 1 and is_wider


def _share(ids: Texts, known: Known) -> float:
    """The share of `ids` that are known, from a sample of them."""
    ids = ids[:: len(ids) // _SAMPLE + 1]
    return float(known.has(known.respelled(ids)).mean())
