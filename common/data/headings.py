"""Where a table's data starts, and what its columns hold."""

from collections.abc import Sequence
from dataclasses import replace

from common.config.reading import ReadSettings
from common.data import columns, limits, unnamed
from common.data.columns import Row, TableKind
from common.data.layouts import FileLayout
from common.data.lookalikes import doubts
from common.data.matrix import matrix_heading
from common.data.sheet import Heading
from common.errors import InputError


def find_heading(
    name: str, rows: Sequence[Row], kind: TableKind, options: ReadSettings, layout: FileLayout
) -> Heading:
    """Work out the columns from a table's first rows. `name` ends with the word for a row."""
    heading = _likeliest(name, rows, kind, options, layout)
    return replace(heading, doubts=doubts(f"{name} {heading.start}", rows, heading, kind, options))


def _likeliest(
    name: str, rows: Sequence[Row], kind: TableKind, options: ReadSettings, layout: FileLayout
) -> Heading:
    """The heading of a matrix, or else of a header row, or else of columns by position."""
    filled = [at for at, row in enumerate(rows) if any(map(str.strip, row))]
    if not filled:
        raise InputError(f"{name} 1: the table is empty")
    limits.check_columns(f"{name} {filled[0] + 1}", max(map(len, rows)))
    if not layout.columns and (matrix := matrix_heading(name, rows, kind, options)):
        return matrix
    header = columns.find_header(rows, kind, options)
    if header is not None:
        names = list(rows[header])
        roles = columns.roles_by_name(f"{name} {header + 1}", names, kind, options)
        return Heading(names, roles, header + 1, titles=filled.index(header))
    start = next((at for at in filled if not columns.is_title(rows[at])), filled[0])
    place, data = f"{name} {start + 1}", [rows[at] for at in filled if at >= start]
    is_published = len(layout.columns) == len(data[0]) and not (kind.main and options.columns)
    names = (
        list(layout.columns)
        if is_published
        else unnamed.names_by_position(place, data, kind, options)
    )
    roles = columns.roles_by_name(place, names, kind, options.without_names())
    is_amazon = kind.has_pairs and unnamed.has_amazon_ids(data, roles["user"], roles["item"])
    is_guessed = kind.has_pairs and not is_published and not options.column_order()
    scale = (1, 5) if is_amazon else None
    return Heading(names, roles, start, False, filled.index(start), scale, guessed=is_guessed)
