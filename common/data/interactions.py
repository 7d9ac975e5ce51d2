"""From sheets to ratings: scales, labels, and pairs that come more than once."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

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
    parts = [_read_rows(sheet, options, scale, may_be_labels) for sheet in sheets]
    if len({tuple(part) for part in parts}) > 1:
        raise InputError(f"{sheets[0].name} and {sheets[-1].name} differ in their columns")
    users, items = (
        union_categoricals([part[role] for part in parts], sort_categories=True)
        for role in ("user", "item")
    )
    values, times = (
        np.concatenate([part[role] for part in parts]) if role in parts[0] else None
        for role in ("rating", "time")
    )
    del parts
    user_ids, item_ids = users.categories.to_numpy(object), items.categories.to_numpy(object)
    ratings = Ratings(
        user_ids,
        item_ids,
        users.codes.astype(np.int64),
        items.codes.astype(np.int64),
        values,
        times,
    )
    superseded = _superseded(ratings)
    if len(superseded):
        sheets[-1].dropped["repeated pairs (the latest wins)"] = len(superseded)
        keep = np.ones(len(ratings), bool)
        keep[superseded] = False
        ratings = ratings.select(keep)
    return ratings, None if values is None or not scale else (float(scale[0]), float(scale[1]))


def _published_scale(sheet: Sheet) -> Scale | None:
    return sheet.heading.scale or _PUBLISHED_SCALES.get(_signature(sheet))


def _signature(sheet: Sheet) -> tuple[str, str]:
    names = {role: plain(sheet.heading.names[at]) for role, at in sheet.heading.roles.items()}
    return names["item"], names.get("rating", "")


def _read_rows(
    sheet: Sheet, options: ReadSettings, scale: Scale | None, may_be_labels: bool
) -> pd.DataFrame:
    """The sheet's interactions, as user, item, and rating and time if it has them."""
    rows = pd.DataFrame({role: read_ids(sheet, role) for role in ("user", "item")})
    values, keep = _read_values(sheet, options, scale, may_be_labels)
    if values is not None:
        rows["rating"] = values
    if "time" in sheet:
        rows["time"] = read_times(sheet, options)
    if keep is None or keep.all():
        return rows
    if not keep.any():
        raise InputError(f"{sheet.name} has only {next(reversed(sheet.dropped))}")
    rows = rows[keep]
    return rows.assign(**{r: rows[r].cat.remove_unused_categories() for r in ("user", "item")})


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
    pairs = ratings.users * len(ratings.item_ids) + ratings.items
    ordered = np.sort(pairs)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if not len(repeated):
        return repeated
    rows = np.flatnonzero(pd.Series(pairs, copy=False).isin(repeated))
    times = rows if ratings.times is None else ratings.times[rows]
    rows = rows[np.lexsort((times, pairs[rows]))]
    superseded: Ints = rows[:-1][pairs[rows[:-1]] == pairs[rows[1:]]]
    return superseded
