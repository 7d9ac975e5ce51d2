"""Reading text with a user and then that user's items on each line."""

from collections import Counter, defaultdict

import pandas as pd

from common.config.reading import ReadSettings
from common.data import limits
from common.data.files import File, read_blocks
from common.data.sheet import Heading, Sheet
from common.data.unnamed import WIDEST_UNNAMED, could_be_lists


def are_lists(lines: list[str], options: ReadSettings) -> bool:
    """Whether lines are lists: they differ in length and name each user once.

    A table with a broken row does not pass for lists.
    """
    if options.columns:
        return options.columns == "lists"
    rows = [row for row in map(str.split, lines) if row]
    widths = {len(row) for row in rows}
    is_ragged = len(widths) > 2 or (len(widths) == 2 and not 1 < min(widths) <= WIDEST_UNNAMED)
    return is_ragged and could_be_lists(rows)


def read_lists(file: File, encoding: str, options: ReadSettings) -> Sheet:
    """Read lists as a sheet with one row for each user and item."""
    total = 0
    for block in read_blocks(file, encoding):  # Here a row is an item, not a line.
        total += len(block.text.replace(b",", b" ").split()) - len(block.lines)
        limits.check_rows(str(file), total)
    parts, alone = [], 0
    users_by_width: dict[int, set[str]] = defaultdict(set)
    for block in read_blocks(file, encoding):
        lines = block.text.decode().replace(",", " ").split("\n")[:-1]
        rows = {at: row for at, row in zip(block.lines, map(str.split, lines), strict=True) if row}
        for row in rows.values():
            if len(users_by_width[len(row)]) < 2:
                users_by_width[len(row)].add(row[0])
        counts = [len(row) - 1 for row in rows.values()]
        alone += counts.count(0)
        users = pd.array([row[0] for row in rows.values()], dtype="str").repeat(counts)
        items = pd.array([item for row in rows.values() for item in row[1:]], dtype="str")
        parts.append(pd.DataFrame({0: users, 1: items}, pd.Index(rows, dtype=int).repeat(counts)))
    heading = Heading(["first on a line", "rest of the line"], {"user": 0, "item": 1})
    dropped = Counter({"users listed with no items": alone})
    sheet = Sheet(str(file), "lists of items", heading, pd.concat(parts), dropped=dropped)
    if not options.columns and _nearly_a_table(users_by_width):
        sheet.guesses.append("one user's line decided that it holds lists (give --columns lists)")
    return sheet


def _nearly_a_table(users_by_width: dict[int, set[str]]) -> bool:
    """Whether, but for one user, all lines have one length that a table may have."""
    return any(
        len({user for other, users in users_by_width.items() if other != width for user in users})
        < 2
        for width in users_by_width
        if 1 < width <= WIDEST_UNNAMED
    )
