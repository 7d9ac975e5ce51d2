"""Rows on which a guess about a whole table is tried again.

A guess is safe to release if the first row of each of two users gives it alone: two files that
differ in one user share one of those rows, so they cannot pass with different guesses.
"""

from common.data.cells import as_text
from common.data.sheet import Column, Sheet
from common.data.unnamed import usual_order

_ID_ROLES = ("user", "item", "truster", "trustee")


def witnesses(sheet: Sheet) -> list[int]:
    """The positions of the first two users' first rows, whichever id column holds the users."""
    return sorted({0, *(second_id(sheet[role]) or 0 for role in _ID_ROLES if role in sheet)})


def second_id(column: Column) -> int | None:
    """The position of the first id that is not the first row's."""
    first, start = as_text(column.iloc[0]), 0
    while start < len(column):
        cells = column.iloc[start : 2 * start + 64]
        for at, cell in enumerate(cells.to_numpy(object), start):
            if as_text(cell) != first:
                return at
        start += len(cells)
    return None


def check_heading(sheet: Sheet) -> None:
    """Note on a sheet if one user's rows may have decided its start or its columns' order."""
    sheet.guesses += sheet.heading.doubts
    if not sheet.heading.guessed:
        return
    width = min(3, len(sheet.heading.names))
    for at in witnesses(sheet):
        row = [as_text(sheet.columns[position].iloc[at]) for position in range(width)]
        if usual_order([row], width)[:width] != sheet.heading.names[:width]:
            sheet.guesses.append(
                "the order of its columns was guessed from rows that disagree (give --columns, as "
                "in user,item,rating,time)"
            )
