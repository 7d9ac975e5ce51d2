"""The random choices of a split: which users and items are new, and a draw for each rating."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from common.arrays import Bools, Floats, Hashes, Ints, Texts
from common.randomness import hashed_uniform, id_hashes, keyed_uniform, stream

NEW_SHARE = 0.2
FIRST_NEW_YEAR = 1998


@dataclass(frozen=True)
class Draws(ABC):
    """`users` and `items` hold each rating's place in `user_ids` and `item_ids`."""

    user_ids: Texts
    item_ids: Texts
    users: Ints
    items: Ints
    seed: int

    @abstractmethod
    def of_ratings(self, purpose: str) -> Floats:
        """One draw from [0, 1) for each rating."""

    @abstractmethod
    def new_users(self) -> Bools:
        """A random fifth of the users."""

    @abstractmethod
    def new_items(self, years: Floats, listed: Bools) -> Bools:
        """Those from 1998 on if they are a minority, else the newest fifth, else a random fifth.

        An unknown year is minus infinity. `listed` marks the items of the public catalogue.
        """


class HashedDraws(Draws):
    """Keyed on ids, so that no user's presence or ratings move another's draws."""

    def of_ratings(self, purpose: str) -> Floats:
        pairs = self._user_hashes[self.users] ^ self._item_hashes[self.items]
        return hashed_uniform(pairs, self.seed, purpose)

    def new_users(self) -> Bools:
        return hashed_uniform(self._user_hashes, self.seed, "new users") < NEW_SHARE

    def new_items(self, years: Floats, listed: Bools) -> Bools:
        # Only the public catalogue sets the cut, since the ratings decide which other items exist.
        draws, count = hashed_uniform(self._item_hashes, self.seed, "new items"), int(listed.sum())
        if not round(NEW_SHARE * count):
            return ~listed & (draws < NEW_SHARE)
        if _are_few(recent := years >= FIRST_NEW_YEAR, listed):
            return recent
        order = np.flatnonzero(listed)[np.lexsort((draws[listed], years[listed]))]
        first = order[-round(NEW_SHARE * count)]
        new: Bools = (years > years[first]) | ((years == years[first]) & (draws >= draws[first]))
        return new

    @cached_property
    def _user_hashes(self) -> Hashes:
        return id_hashes(self.user_ids, "user")

    @cached_property
    def _item_hashes(self) -> Hashes:
        return id_hashes(self.item_ids, "item")


class PlacedDraws(Draws):
    """Keyed on places in the sorted ids, as in stored runs of format version 1.

    A user's presence moves other users' places, so these need a public roster and catalogue.
    """

    def of_ratings(self, purpose: str) -> Floats:
        return keyed_uniform(self.users, self.items, self.seed, purpose)

    def new_users(self) -> Bools:
        return _last_fifth(stream(self.seed, "new users").permutation(len(self.user_ids)))

    def new_items(self, years: Floats, listed: Bools) -> Bools:
        if _are_few(recent := years >= FIRST_NEW_YEAR, np.ones_like(listed)):
            return recent
        return _last_fifth(np.lexsort((stream(self.seed, "new items").random(len(years)), years)))


DRAWS: dict[int, type[Draws]] = {1: PlacedDraws, 2: HashedDraws}
"""By `split_version`."""


def _are_few(chosen: Bools, among: Bools) -> bool:
    return bool(0 < chosen[among].mean() <= 1 / 3)


def _last_fifth(order: Ints) -> Bools:
    return np.argsort(order) >= len(order) - round(NEW_SHARE * len(order))
