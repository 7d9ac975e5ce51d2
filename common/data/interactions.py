"""From sheets to ratings: scales, labels, and pairs that come more than once."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from common.arrays import Bools, Floats, Ints
from common.config.reading import ReadSettings
from common.data.cells import read_finite, read_ids, read_times
from common.data.columns import plain
from common.data.sheet import Sheet
from common.data.tables import Ratings
from common.errors import InputError

Scale = tuple[float, float]
# Ratings that are known by the name of their column, whatever the file is called.
_PUBLISHED_SCALES = {("isbn", "bookrating"): (1, 10), ("asin", "overall"): (1, 5)}


def build_ratings(
    sheets: Sequence[Sheet], options: ReadSettings, *, may_be_labels: bool
) -> tuple[Ratings, Scale | None]:
    """Join the sheets, and note on them what was dropped.

    With `may_be_labels`, ratings that are all 0 or 1 and have no declared scale are implicit data.
    """
    scale = options.declared_scale() or _published_scale(sheets[0])
    ratings = _join([_read_rows(sheet, options, scale, may_be_labels) for sheet in sheets], sheets)
    superseded = _superseded(ratings)
    if len(superseded):
        sheets[-1].dropped["repeated pairs (the latest wins)"] = len(superseded)
        keep = np.ones(len(ratings), bool)
        keep[superseded] = False
        ratings = ratings.select(keep)
    guesses = dict.fromkeys(guess for sheet in sheets for guess in sheet.guesses)
    ratings = replace(ratings, unreleasable_because=tuple(guesses))
    return ratings, None if ratings.values is None else scale


def _published_scale(sheet: Sheet) -> Scale | None:
    scale = sheet.heading.scale or _PUBLISHED_SCALES.get(_signature(sheet))
    return (float(scale[0]), float(scale[1])) if scale else None


def _signature(sheet: Sheet) -> tuple[str, str]:
    names = {role: plain(sheet.heading.names[at]) for role, at in sheet.heading.roles.items()}
    return names["item"], names.get("rating", "")


def _read_rows(
    sheet: Sheet, options: ReadSettings, scale: Scale | None, may_be_labels: bool
) -> Ratings:
    """The sheet's interactions, repeats included. Its cells are let go, to free their memory."""
    with ThreadPoolExecutor(2) as pool:  # Arrow and numpy do this work outside the GIL.
        ids = pool.map(partial(read_ids, sheet), ("user", "item"))
        judged = pool.submit(_read_values, sheet, options, scale, may_be_labels)
        timed = pool.submit(read_times, sheet, options) if "time" in sheet else None
    (users, user_ids), (items, item_ids) = ids
    (values, keep), times = judged.result(), timed.result() if timed else None
    user, item = (sheet.heading.names[sheet.heading.roles[r]].strip() for r in ("user", "item"))
    if sheet.heading.start and user in user_ids and item in item_ids:
        again = (user_ids == user)[users] & (item_ids == item)[items]
        if again.any():
            raise sheet.error(sheet["user"], again, "repeats the header: remove it")
    sheet.cells = sheet.cells[[]]
    rows = Ratings(user_ids, item_ids, users, items, values, times)
    if keep is None or keep.all():
        return rows
    if not keep.any():
        raise InputError(f"{sheet.name} has only {next(reversed(sheet.dropped))}")
    rows = rows.select(keep)
    used_users, users = np.unique(rows.users, return_inverse=True)
    used_items, items = np.unique(rows.items, return_inverse=True)
    return Ratings(
        user_ids[used_users], item_ids[used_items], users, items, rows.values, rows.times
    )


def _join(parts: list[Ratings], sheets: Sequence[Sheet]) -> Ratings:
    first = parts[0]
    if len(parts) == 1:
        return first
    if len({(part.values is None, part.times is None) for part in parts}) > 1:
        raise InputError(f"{', '.join(sheet.name for sheet in sheets)} differ in their columns")
    user_ids = np.unique(np.concatenate([part.user_ids for part in parts]))
    item_ids = np.unique(np.concatenate([part.item_ids for part in parts]))
    values = [part.values for part in parts if part.values is not None]
    times = [part.times for part in parts if part.times is not None]
    return Ratings(
        user_ids,
        item_ids,
        np.concatenate([user_ids.searchsorted(part.user_ids)[part.users] for part in parts]),
        np.concatenate([item_ids.searchsorted(part.item_ids)[part.items] for part in parts]),
        np.concatenate(values) if values else None,
        np.concatenate(times) if times else None,
    )


def _read_values(
    sheet: Sheet, options: ReadSettings, scale: Scale | None, may_be_labels: bool
) -> tuple[Floats | None, Bools | None]:
    """The ratings if there are any, and which rows count if not all do."""
    roles = sheet.heading.roles
    if "rating" not in sheet or options.implicit:
        roles.pop("rating", None)
        if "label" not in sheet:
            return None, None
        return None, _positive(sheet, read_finite(sheet, "label", options))
    roles.pop("label", None)
    values = read_finite(sheet, "rating", options)
    if may_be_labels and not scale and ((values == 0) | (values == 1)).all():
        roles["label"] = roles.pop("rating")
        if not values.all():
            sheet.guesses.append("its 0s were taken for labels because of the values in the file")
        return None, _positive(sheet, values)
    rated = np.ones(len(values), bool)
    if _signature(sheet) == ("isbn", "bookrating"):
        rated = values != 0
        reason = "rows with 0, which means no rating given (--implicit keeps them)"
        sheet.dropped[reason] = int((~rated).sum())
    if scale and (off := rated & ((values < scale[0]) | (values > scale[1]))).any():
        problem = f"is off the scale {scale[0]:g} to {scale[1]:g}; mend it, or give another --scale"
        raise sheet.error(sheet["rating"], off, problem)
    return values, rated


def _positive(sheet: Sheet, labels: Floats) -> Bools:
    sheet.dropped["rows labelled 0, which are no interactions"] = int((labels <= 0).sum())
    return labels > 0


def _superseded(ratings: Ratings) -> Ints:
    """Rows whose pair comes again with a later time or, at the same time, further down."""
    ordered = _pair_numbers(ratings)
    ordered.sort()
    repeated: Ints = ordered[1:][ordered[1:] == ordered[:-1]]
    if not len(repeated):
        return repeated
    pairs = _pair_numbers(ratings)
    rows = np.flatnonzero(pd.Series(pairs, copy=False).isin(repeated))
    times = rows if ratings.times is None else ratings.times[rows]
    rows = rows[np.lexsort((times, pairs[rows]))]
    superseded: Ints = rows[:-1][pairs[rows[:-1]] == pairs[rows[1:]]]
    return superseded


def _pair_numbers(ratings: Ratings) -> Ints:
    """One number for each pair, in 32 bits if that is enough, since those sort twice as fast."""
    is_small = len(ratings.user_ids) * len(ratings.item_ids) < 2**31
    pairs: Ints = ratings.users.astype(np.int32 if is_small else np.int64)
    pairs *= len(ratings.item_ids)
    pairs += ratings.items
    return pairs
