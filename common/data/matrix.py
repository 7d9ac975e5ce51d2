"""User-by-item matrices: a line for each user, and a column for each item."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from common.config.reading import ReadSettings
from common.data import limits
from common.data.cells import is_value
from common.data.columns import (
    PREDICTIONS,
    Row,
    TableKind,
    find_header,
    is_number,
    is_title,
    match_names,
    names_required,
    shape_of,
)
from common.data.sheet import Column, Heading, Sheet, is_blank
from common.data.unnamed import MOST_LEVELS, WIDEST_UNNAMED
from common.errors import InputError

EMPTY = r"(?i)\s*(nan?|n/a|null|none|\?|-|)\s*"
_ZERO = r"\s*0+([.,]0*)?([eE]\+0+)?\s*"
NUMBERED_USERS = (
    "its users are numbered by their place in the matrix, so each one's id depends on the others "
    "(add a column of the users' ids)"
)


def matrix_heading(
    place: str, rows: Sequence[Row], kind: TableKind, options: ReadSettings
) -> Heading | None:
    """The heading of a table that --columns declares a matrix, or that can be nothing else."""
    filled = [at for at, row in enumerate(rows) if any(map(str.strip, row))]
    start = next(
        (at for at in filled if not is_title(rows[at]) or _names(rows[at], kind, options)), None
    )
    if not kind.has_pairs or kind is PREDICTIONS or start is None:
        return None
    header = find_header(rows, kind, options)
    if header is not None and names_required(rows[header], kind, options):
        return None
    first, *below = (rows[at] for at in filled if at >= start)
    lead = options.matrix_lead()
    if lead is None or not (kind.main or len(first) > WIDEST_UNNAMED):
        lead = None if options.columns else _evident_lead(first, below, kind, options)
    if lead is None:
        return None
    if not lead and (role := _names(first, kind, options)):
        lead = [role]
    elif not lead and not first[0].strip() and len({*first}) == len(first) > 2:
        lead = ["user"] if len({row[0] for row in below} - {""}) == len(below) else lead
    written = _is_header(f"{place} {start + 1}", first, below, lead, kind, options)
    numbers = [str(number) for number in range(1, len(first) - len(lead) + 1)]
    names = list(first) if written else [*lead, *numbers]
    roles = {role: at for at, role in enumerate(lead) if role != "_"}
    titles = filled.index(start)
    while not written and start and len(rows[start - 1]) == len(first) and start - 1 not in filled:
        start -= 1  # A user who has rated nothing still takes a number.
    return Heading(names, roles, start + written, written, titles, matrix=len(lead))


def is_bare_matrix(rows: Sequence[Row]) -> bool:
    """Whether rows are wide, and hold a few small numbers with gaps, and no column of ids."""
    if (
        len(rows) < 2
        or {len(row) for row in rows} != {len(rows[0])}
        or len(rows[0]) <= WIDEST_UNNAMED
    ):
        return False
    cells = Counter(cell for row in rows for cell in row[2:])
    if len(cells) > MOST_LEVELS or not {cell for row in rows for cell in row[:2]} <= {*cells}:
        return False
    # A table's first two columns name each pair once.
    return _has_gaps(cells) and len({tuple(row[:2]) for row in rows}) < len(rows)


def melt(sheet: Sheet, options: ReadSettings) -> Sheet:
    """Melt a matrix into one row for each cell that holds a rating."""
    heading, lead = sheet.heading, sheet.heading.matrix or 0
    across = "user" if "item" in sheet else "item"
    down = "item" if "item" in sheet else "user"
    if down in sheet:
        ids = sheet[down]
        if (repeated := ids.duplicated().to_numpy()).any():
            raise sheet.error(ids, repeated, f"comes twice, but a matrix has one line a {down}")
    else:
        ids = _numbered(sheet)
    drops_zeros = options.unrated is None or 0 in options.unrated_numbers()
    columns = [at for at in range(lead, len(heading.names)) if _is_in_use(sheet, at)]
    cells = pd.concat([sheet.columns[at].astype("str") for at in columns or [0]], ignore_index=True)
    codes, texts = pd.factorize(cells.fillna(""))
    is_empty, is_zero = (np.asarray(texts.str.fullmatch(mark))[codes] for mark in (EMPTY, _ZERO))
    zeros, gaps = int(is_zero.sum()), int(is_empty.sum())
    keep = (~is_empty & ~(is_zero & drops_zeros)).reshape(-1, sheet.rows)
    if not columns or not keep.any():
        raise InputError(f"{sheet.name} is read as a user-by-item matrix, and has no rating")
    limits.check_rows(sheet.name, int(keep.sum()))
    line, column = np.nonzero(keep.T)
    across_ids = pd.array([heading.names[at] for at in columns], dtype="str")
    rated = ids.array[line], across_ids[column], cells.array[column * sheet.rows + line]
    long = pd.DataFrame(dict(enumerate(rated)), ids.index[line])
    if options.unrated is None and zeros:
        has_other_marks = bool(gaps or long[2].str.startswith("-").any())
        _require_plain_zeros(sheet.name, has_other_marks, options)
    names = [
        heading.names[heading.roles[down]]
        if down in sheet and heading.written
        else f"{down} of a line",
        f"{across} of a column",
        "cells",
    ]
    numbered = [
        role for role, named in ((down, down in sheet), (across, heading.written)) if not named
    ]
    format_ = f"{sheet.format}, a {down}-by-{across} matrix"
    format_ += f" with {' and '.join(f'{role}s' for role in numbered)} numbered from 1" * bool(
        numbered
    )
    roles = {down: 0, across: 1, "rating": 2}
    melted = replace(heading, names=names, roles=roles, start=0, written=True, matrix=None)
    dropped = Counter({"cells with 0, which means no rating": zeros * drops_zeros})
    result = Sheet(sheet.name, format_, melted, long, sheet.unit, dropped, sheet.guesses)
    if "user" in numbered:
        result.guesses.append(NUMBERED_USERS)
    return result


def _is_in_use(sheet: Sheet, at: int) -> bool:
    """Whether a column has a name or a cell. A separator that ends each line leaves one without."""
    return bool(sheet.heading.names[at].strip()) or not is_blank(sheet.columns[at]).all()


def _numbered(sheet: Sheet) -> Column:
    """Number the lines from 1. Where empty cells mean no rating, a line of them counts too."""
    lines = sheet.columns[0].index
    has_gaps = any(is_blank(column).any() for column in list(sheet.columns.values())[:-1])
    return pd.Series(
        lines - sheet.heading.start if has_gaps else np.arange(1, len(lines) + 1), lines
    )


def _require_plain_zeros(name: str, has_other_marks: bool, options: ReadSettings) -> None:
    """Refuse a matrix in which 0 could be a rating as well as a mark for none."""
    low, high = options.declared_scale() or (1, 1)
    if has_other_marks or (low <= 0 <= high and not options.implicit):
        raise InputError(
            f"{name} is a user-by-item matrix in which 0 could be a rating: give --unrated 0 if it "
            "means no rating, and otherwise --unrated with the mark that does, or none"
        )


def _names(row: Row, kind: TableKind, options: ReadSettings) -> str | None:
    """The role that the top left cell names, as in "user" or "user\\item"."""
    named = match_names(re.split(r"[\\/]", row[0])[:1], kind, options) if len(row) > 1 else {}
    return next((role for role in ("user", "item") if role in named), None)


def _evident_lead(
    first: Row, below: Sequence[Row], kind: TableKind, options: ReadSettings
) -> list[str] | None:
    """The roles of the columns before an undeclared matrix, or None if it may be no matrix.

    Only a table that is too wide to be read by position is taken for a matrix unasked.
    """
    if is_bare_matrix([first, *below]):
        return []
    role = _names(first, kind, options) or (None if first[0].strip() else "user")
    if (
        not role
        or len(first) <= WIDEST_UNNAMED
        or not below
        or match_names(first[1:], kind, options)
    ):
        return None
    cells = Counter(cell for row in below for cell in row[1:])
    is_named = bool(first[0].strip())
    if is_named and all(map(is_number, first[1:])):
        return [role]
    if not is_named and len(first) == WIDEST_UNNAMED + 1:  # A table saved with pandas' index.
        return None
    has_ids = len({shape_of(name) for name in first[1:]}) == 1
    is_sparse = all(_has_gaps(Counter(column)) for column in list(zip(*below, strict=False))[1:3])
    fits = _has_gaps(cells) and (is_sparse or (has_ids and len(cells) <= MOST_LEVELS))
    return [role] if fits and len({row[0] for row in below}) == len(below) else None


def _has_gaps(cells: Counter[str]) -> bool:
    """Whether cells are numbers, with at least a tenth empty or 0."""
    gaps = {cell for cell in cells if re.fullmatch(EMPTY, cell) or re.fullmatch(_ZERO, cell)}
    are_numbers = all(is_number(cell) for cell in cells if cell not in gaps)
    return are_numbers and 10 * sum(cells[cell] for cell in gaps) >= cells.total()


def _is_header(
    place: str,
    first: Row,
    below: Sequence[Row],
    lead: list[str],
    kind: TableKind,
    options: ReadSettings,
) -> bool:
    """Whether a matrix's first line holds ids rather than ratings. Refuses if it may be either."""
    cells = [cell for cell in first[len(lead) :] if not re.fullmatch(EMPTY, cell)]
    is_named = _names(first, kind, options) is not None
    if lead and is_named and all(is_value(cell, options) for cell in cells):
        # A user may be called "visitor". Ids do not repeat, and only the last can be missing.
        has_gap = any(re.fullmatch(EMPTY, cell) for cell in first[len(lead) : -1])
        return lead != options.matrix_lead() or not (has_gap or len({*cells}) < len(cells))
    if lead and (is_named or not first[0].strip()):
        return True
    marks = options.unrated_marks()
    if cells and not any(is_number(cell) or cell.strip().casefold() in marks for cell in cells):
        return True
    others = {cell for row in below for cell in row[len(lead) :]}
    counts_up = cells[:1] in (["0"], ["1"]) and len(cells) == len(first) > 2
    if counts_up and cells == [str(int(cells[0]) + at) for at in range(len(cells))]:
        return len(cells) > 5 or cells[-1] not in others
    are_ids = len({*cells}) == len(first) - len(lead) > 2 and all(map(str.isdigit, cells))
    if are_ids and below and 2 * len(others.intersection(cells)) <= len(cells):
        raise InputError(
            f"{place}: cannot tell whether this line of the matrix holds item ids or ratings; give "
            "the matrix a header that starts with user, and start each line with its user's id"
        )
    return False
