"""Lines that are taken for a header or a title, though they could be a user's row."""

import re
from collections.abc import Sequence

from common.config.reading import ReadSettings
from common.data.cells import is_value
from common.data.columns import Row, TableKind, is_chosen, shape_of, shown
from common.data.matrix import EMPTY
from common.data.sheet import Heading
from common.data.unnamed import WIDEST_UNNAMED, is_time
from common.errors import InputError

_SKIPPED = "lines like its data lie above its header or its first row (remove them)"
_ROW = "its header could be a user's row ({})"
_IDS = ("user", "item", "_")


def doubts(
    place: str, rows: Sequence[Row], heading: Heading, kind: TableKind, options: ReadSettings
) -> tuple[str, ...]:
    """A clause for each way in which one user's row may have decided where the data starts."""
    if kind.required < 2:
        return ()
    above, below = rows[: heading.start - heading.written], rows[heading.start :]
    order = options.column_order() if kind.has_pairs else []
    found = []
    if _holds_data(above, below, heading, order, options):
        found.append(_SKIPPED)
    if heading.written and (fix := _header_fix(place, heading, order, kind, options)):
        found.append(_ROW.format(fix))
    return tuple(found)


def _holds_data(
    above: Sequence[Row],
    below: Sequence[Row],
    heading: Heading,
    order: list[str],
    options: ReadSettings,
) -> bool:
    """Whether a skipped line is shaped like the data, or could be read as a row."""
    filled = [row for row in above if sum(bool(cell.strip()) for cell in row) > 1]
    shapes = {tuple(map(shape_of, row)) for row in below} if filled else set()
    for row in filled:
        if all(map(str.strip, row)) and tuple(map(shape_of, row)) in shapes:
            return True
        if len(row) != len(heading.names):
            continue
        if heading.matrix is None and all(_values(row, order, options)):
            return True
        if heading.matrix and _may_be_matrix_row(row, options):
            return True
    return False


def _header_fix(
    place: str, heading: Heading, order: list[str], kind: TableKind, options: ReadSettings
) -> str | None:
    """Advice for a header that could be a row, if the lines below would then read otherwise."""
    names = heading.names
    lead = options.matrix_lead() if kind.has_pairs else None
    if lead and _may_be_matrix_row(names, options):
        numbered = [str(number) for number in range(1, len(names) - len(lead) + 1)]
        is_same = heading.matrix and [name.strip() for name in names[len(lead) :]] == numbered
        return None if is_same else "leave the cell above the users' ids empty"
    if heading.matrix is not None or lead is not None:
        return None
    if kind.has_pairs and options.columns == "lists":
        return "remove it, or leave out --columns lists"
    if not order and kind.has_pairs and len([*filter(str.strip, names)]) > WIDEST_UNNAMED:
        return None  # With no header, so wide a table is refused.
    values = _values(names, order, options)
    is_named = any(is_chosen(name, "rating", options) for name in names[2:3])
    if not all(values) or len(order) > len(names) or (values and is_named):
        return None
    if values and order:
        raise InputError(
            f"{place}: cannot tell whether {shown(names)} is a header or a row; name every "
            "column, or move the row down"
        )
    if values:
        return "name every column, or move the row down"
    declared = {role: at for at, role in enumerate(order) if role != "_"}
    if order and any(heading.roles.get(role) != declared.get(role) for role in kind.names):
        return "make it agree with --columns, or leave that out"
    return None


def _values(row: Row, order: list[str], options: ReadSettings) -> list[bool]:
    """For each cell that would be read as a rating, label or time, whether it could be one."""
    roles = order or ["user", "item", "rating"][: len(row) - (not row[-1].strip())]
    ignored = {*_IDS, *["time"] * (options.time_column == "none")}
    ignored |= {"rating"} if options.implicit and order else set()
    return [
        is_value(cell, options) or is_time(cell) or (role == "time" and not cell.strip().isalpha())
        for role, cell in zip(roles, row, strict=False)
        if role not in ignored
    ]


def _may_be_matrix_row(row: Row, options: ReadSettings) -> bool:
    """Whether a line could be a user's row of the matrix that --columns declares."""
    lead = options.matrix_lead() or []
    cells = [cell for cell in row[len(lead) :] if not re.fullmatch(EMPTY, cell)]
    if "user" not in lead or len(row) <= len(lead) or not row[lead.index("user")].strip():
        return False
    scale = None if options.implicit else options.declared_scale()
    wholes = {int(cell) for cell in cells if cell.strip().isdecimal()}
    rated = wholes - {0, *options.unrated_numbers()}
    is_off_scale = scale and any(not scale[0] <= number <= scale[1] for number in rated)
    return not is_off_scale and all(is_value(cell, options) for cell in cells)
