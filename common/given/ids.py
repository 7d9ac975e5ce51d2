"""Matching given ids to the ids that a run knows."""

import re
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

import numpy as np
import pandas as pd

from common.arrays import Bools, Texts
from common.data.cells import as_text
from common.errors import InputError

LEAST_IDS = 5
"""Fewer ids than this may all match, or all be new, by chance."""
# As a column of floats is written: 101.0 by pandas, 1e+05 by R.
_WHOLE = re.compile(r"(-?(?:0|[1-9]\d*))\.0+", re.ASCII)
_EXPONENT = re.compile(r"[1-9](\.\d+)?[eE]\+\d\d?", re.ASCII)
_PADDING = re.compile(r"[.,]0+$|(?<!\d)0+(?=\d)")


@dataclass(frozen=True)
class Known:
    """The ids of the users or items that a run knows, against which given ids are matched.

    `ids` are distinct. Messages call each a `noun`, and call their source `place`.
    """

    noun: str
    ids: Texts
    place: str

    def has(self, ids: Texts) -> Bools:
        return self._index.get_indexer(pd.Index(ids, dtype=object)) >= 0

    def respelled(self, ids: Texts) -> Texts:
        """Respell each unknown whole number, such as 7.0, as the one known id of that value."""
        result = ids.copy()
        if len(self.ids) and (unknown := ~self.has(ids)).any():
            values = pd.Index(_values(ids[unknown]), dtype=object)
            indices = self._by_value.index.get_indexer(values)
            result[np.flatnonzero(unknown)[indices >= 0]] = self._by_value.iloc[
                indices[indices >= 0]
            ]
        return result

    def matched(self, ids: Texts, name: str, *, strict: bool = False) -> Texts:
        """Respell distinct `ids`, and warn of or refuse any that only look like known ones.

        `007` may be another id than `7`, so it is not changed. It is refused where such ids
        outnumber those that match, and there are several or the check is `strict`.
        """
        ids = self.respelled(ids)
        unknown = ids[~self.has(ids)]
        self._warn_of_two_spellings(unknown, name)
        if len(self.ids) and (
            alike := [one for one in unknown if _loose_form(one) in self._by_loose_form]
        ):
            message = (
                f"{name} has {self.noun} {alike[0]!r} where {self.place} has "
                f"{self._by_loose_form[_loose_form(alike[0])]!r}"
            )
            if len(alike) > 1:
                message += f", and {len(alike) - 1:,} more like it"
            if len(alike) > max(len(ids) - len(unknown), 0 if strict else 1):
                raise InputError(f"{message}: ids are text, so spell them alike")
            warnings.warn(f"{message}: ids are text, so these count as different", stacklevel=2)
        return ids

    def report(self, ids: Texts, name: str, result: str, *, remedy: str | None = None) -> None:
        """Warn of those of the distinct `ids` that are unknown, and of the `result` for them.

        With a `remedy`, a good number of ids of which none is known are refused.
        """
        unknown = ids[~self.has(ids)]
        if not len(unknown):
            return
        if len(unknown) < len(ids):
            message = (
                f"{len(unknown):,} of the {len(ids):,} {self.noun}s of {name}, such as "
                f"{unknown[0]!r}, are not in {self.place}"
            )
        else:
            theirs = f", which has ids like {self.ids[0]!r}" if len(self.ids) else ""
            message = (
                f"no {self.noun} of {name} is known: {ids[0]!r} is not in {self.place}{theirs}"
            )
            if remedy and len(ids) >= LEAST_IDS:
                raise InputError(f"{message}; {remedy}")
        warnings.warn(f"{message}; {result}", stacklevel=2)

    def _warn_of_two_spellings(self, unknown: Texts, name: str) -> None:
        """Warn of unknown ids such as 7 and 7.0 in one column, which may or may not be the same."""
        floats = [one for one in unknown if "." in one]
        plain = set(unknown).difference(floats) if floats else set()
        if twins := [one for one in floats if _value(one) in plain]:
            warnings.warn(
                f"{name} has both {self.noun} {twins[0]!r} and {self.noun} {_value(twins[0])!r}: "
                "ids are text, so these count as different",
                stacklevel=2,
            )

    @cached_property
    def _index(self) -> "pd.Index[str]":
        return pd.Index(self.ids, dtype=object)

    @cached_property
    def _by_value(self) -> "pd.Series[str]":
        ids = pd.Series(self.ids, pd.Index(_values(self.ids), dtype=object), dtype=object)
        return ids[~ids.index.duplicated(keep=False)]

    @cached_property
    def _by_loose_form(self) -> dict[str, str]:
        return {_loose_form(one): one for one in self.ids}


def asked_ids(user: object) -> Texts:
    """The distinct ids in a `user=` argument: one id or several, as text or as numbers."""
    if isinstance(user, np.ndarray):
        user = user.tolist()
    several = isinstance(user, Iterable) and not isinstance(user, str | bytes)
    listed = list(user) if several and isinstance(user, Iterable) else [user]
    ids = [
        as_text(one) if _is_id(one) and not isinstance(user, Mapping | pd.DataFrame) else ""
        for one in listed
    ]
    if not ids or not all(ids):
        raise InputError(f"option user={user!r:.60}: expected an id, or a list of ids")
    return np.array(sorted(set(ids)) if isinstance(user, set) else [*dict.fromkeys(ids)], object)


def _is_id(one: object) -> bool:
    return isinstance(one, str | bytes) or not isinstance(one, Iterable | bool | np.bool_)


def _values(ids: Texts) -> list[str]:
    return [_value(one) if "." in one or "+" in one else one for one in ids]


def _value(text: str) -> str:
    """An id as a plain whole number, if it is one that was written as a float."""
    if whole := _WHOLE.fullmatch(text):
        return whole[1]
    if _EXPONENT.fullmatch(text) and (number := Decimal(text)) == int(number):
        return str(int(number))
    return text


def _loose_form(text: str) -> str:
    """An id without its case, its leading zeros and a zero fraction."""
    return text if text.isdigit() and text[0] != "0" else _PADDING.sub("", text).casefold()
