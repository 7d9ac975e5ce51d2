"""A table as it was found, whatever its format, with each row's place kept for messages."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from common.arrays import Bools
from common.config.reading import ReadSettings
from common.data import columns, limits
from common.data.columns import ITEMS, Kind, Row
from common.data.layouts import Layout
from common.data.tables import Origin
from common.errors import InputError

Column: TypeAlias = "pd.Series[Any]"


@dataclass(frozen=True)
class Heading:
    """The names of a table's columns, the position of each role, and the first row of data."""

    names: list[str]
    roles: dict[str, int]
    start: int = 0
    written: bool = True
    titles: int = 0
    scale: tuple[float, float] | None = None

    def wanted(self, kind: Kind) -> list[int]:
        """The columns worth loading: any column of an item table may be a feature."""
        return list(range(len(self.names))) if kind is ITEMS else sorted(self.roles.values())


@dataclass
class Sheet:
    """`cells` has columns labelled by position, and rows by their number in the source.

    `guesses` holds a clause for each choice that one user's rows may have made for all the rows.
    """

    name: str
    format: str
    heading: Heading
    cells: pd.DataFrame
    unit: str = "line"
    dropped: Counter[str] = field(default_factory=Counter)
    guesses: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        rows = np.flatnonzero(_is_blank(self.cells.iloc[:, 0]))
        if len(rows):
            for _, column in self.cells.items():
                rows = rows[_is_blank(column.iloc[rows])]
            self.cells = self.cells[~np.isin(np.arange(len(self.cells)), rows)]
        if self.cells.empty:
            place = f"{self.name}, {self.unit} {max(self.heading.start, 1)}"
            raise InputError(f"{place}: there is a header but no data")

    def __contains__(self, role: str) -> bool:
        return role in self.heading.roles

    def __getitem__(self, role: str) -> Column:
        return self.cells[self.heading.roles[role]]

    def error(self, column: Column, bad: Bools, problem: str) -> InputError:
        """An error about the first bad cell of a column."""
        row = int(np.argmax(bad))
        name = self.heading.names[int(str(column.name))].strip()
        is_empty = _is_blank(column.iloc[[row]])[0]
        cell = "a missing value" if is_empty else repr(str(column.iloc[row])[:60])
        place = f"{self.name}, {self.unit} {column.index[row]}, column {name!r}"
        return InputError(f"{place}: {cell} {problem}")

    def origin(self, meanings: dict[int, str] | None = None) -> Origin:
        """What was understood, given what any columns without a role were read as."""
        read_as = (meanings or {}) | {at: role for role, at in self.heading.roles.items()}
        named = [
            (name.strip() if self.heading.written else f"column {at + 1}", read_as.get(at))
            for at, name in enumerate(self.heading.names)
        ]
        notes = Counter({"lines above the table": self.heading.titles}) + self.dropped
        format_ = self.format + ("" if self.heading.written else ", no header")
        return Origin(self.name, format_, named, len(self.cells), dict(notes))


def find_heading(
    name: str, rows: Sequence[Row], kind: Kind, options: ReadSettings, layout: Layout
) -> Heading:
    """Work out the columns from a table's first rows. `name` ends with the word for a row."""
    filled = [at for at, row in enumerate(rows) if any(map(str.strip, row))]
    if not filled:
        raise InputError(f"{name} 1: the table is empty")
    limits.check_columns(f"{name} {filled[0] + 1}", max(map(len, rows)))
    header = columns.find_header(rows, kind, options)
    if header is not None:
        names = list(rows[header])
        roles = columns.roles_by_name(f"{name} {header + 1}", names, kind, options)
        return Heading(names, roles, header + 1, titles=filled.index(header))
    start = next((at for at in filled if not _is_title(rows[at])), filled[0])
    place, data = f"{name} {start + 1}", [rows[at] for at in filled if at >= start]
    if len(layout.columns) == len(data[0]) and not (kind.main and options.columns):
        names = list(layout.columns)
    else:
        names = columns.names_by_position(place, data, kind, options)
    # Names that options give are for files with a header.
    unnamed = ReadSettings(time_column="none" if options.time_column == "none" else None)
    roles = columns.roles_by_name(place, names, kind, unnamed)
    is_amazon = kind.has_pairs and columns.has_amazon_ids(data, roles["user"], roles["item"])
    return Heading(names, roles, start, False, filled.index(start), (1, 5) if is_amazon else None)


def _is_title(row: Row) -> bool:
    cells = [cell.strip() for cell in row if cell.strip()]
    is_comment = cells[0] in ("#", "%") or cells[0].startswith(("# ", "% "))
    return is_comment or (len(cells) == 1 and not columns.is_number(cells[0]))


def _is_blank(column: Column) -> Bools:
    blank = column.isna()
    if isinstance(column.dtype, pd.StringDtype):
        blank |= (column == "") | (column == " ")
    return blank.to_numpy()
