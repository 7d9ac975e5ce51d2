"""Item tables and rosters that are really ratings, and so cannot be public."""

from collections.abc import Iterable

import pandas as pd

from common.config.reading import ReadSettings
from common.data.columns import RATINGS, match_names, plain
from common.data.files import File, same_content
from common.data.sheet import Sheet

RawTable = File | pd.DataFrame
ITEMS_READ_OFF = "its item table was read off the ratings"


def is_among(table: RawTable | None, rated: Iterable[RawTable | None]) -> bool:
    """Whether a file or frame is one of those that hold ratings, or a copy of one."""
    if isinstance(table, File):
        return any(isinstance(other, File) and same_content(table, other) for other in rated)
    return table is not None and any(isinstance(o, pd.DataFrame) and table.equals(o) for o in rated)


def paired_column(sheet: Sheet, options: ReadSettings) -> str | None:
    """The column of users in an item table, or of items in a user table."""
    if not sheet.heading.written:
        return None
    taken = sheet.heading.roles.values()
    names = ["" if at in taken else name for at, name in enumerate(sheet.heading.names)]
    found = match_names(names, RATINGS, options)
    at = found.get("user" if "item" in sheet else "item")
    # People have titles and names too.
    if at is None or (plain(names[at]) in ("title", "name") and "rating" not in found):
        return None
    return names[at].strip()
