"""Text with a row on each line: separated fields, or a user and then that user's items."""

import re
from collections import Counter
from itertools import chain
from typing import Any

import pandas as pd
import pyarrow as pa

from common.config.reading import ReadSettings
from common.data import limits
from common.data.columns import PREDICTIONS, Kind, find_header
from common.data.fields import TEXT, WHOLE_ID, Splitter
from common.data.files import Block, File, read_blocks
from common.data.layouts import Layout
from common.data.sheet import Heading, Sheet, find_heading

_SEPARATORS = {"::": "::", "\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars"}
_SAMPLE_LINES = 500


def read_delimited(
    file: File, encoding: str, kind: Kind, options: ReadSettings, layout: Layout
) -> Sheet:
    name, blocks = str(file), read_blocks(file, encoding)
    first = next(blocks)
    lines = first.text.decode().split("\n", _SAMPLE_LINES)[:-1]
    separator = layout.separator or _find_separator(lines, kind, options)
    splitter = Splitter(name, separator, layout)
    rows = splitter.sample(lines)
    may_be_lists = kind.has_pairs and kind is not PREDICTIONS and not layout.columns
    if may_be_lists and find_header(rows, kind, options) is None and _are_lists(lines, options):
        return _read_lists(file, encoding)
    heading = find_heading(f"{name}, line", rows, kind, options, layout)
    types = dict.fromkeys(heading.wanted(kind), TEXT)
    types |= _quick_types(heading, rows[heading.start :], options)
    data = Block(first.text.split(b"\n", heading.start)[-1], first.lines[heading.start :])
    cells = splitter.split(chain([data], blocks), len(heading.names), types)
    separated = "spaces" if separator == " " else _SEPARATORS.get(separator, repr(separator))
    return Sheet(name, f"text separated by {separated}", heading, cells)


def sample_rows(
    name: str, lines: list[str], kind: Kind, options: ReadSettings, layout: Layout
) -> list[list[str]]:
    """A file's first lines, split into fields."""
    return Splitter(name, _find_separator(lines, kind, options), layout).sample(lines)


def _quick_types(heading: Heading, rows: list[list[str]], options: ReadSettings) -> dict[int, Any]:
    """Columns that start with plain numbers are parsed as such, in half the time and memory."""
    spellings = dict.fromkeys(("user", "item"), (r"0|[1-9]\d{0,8}", WHOLE_ID))
    if options.decimal != ",":
        spellings["rating"] = spellings["prediction"] = (r"-?[\d.]+", pa.float64())
    if not options.date_format:
        spellings["time"] = (r"\d+", pa.int64())
    types = {}
    for role, (pattern, type_) in spellings.items():
        at = heading.roles.get(role)
        if at is not None and all(re.fullmatch(pattern, row[at]) for row in rows if len(row) > at):
            types[at] = type_
    return types


def _find_separator(lines: list[str], kind: Kind, options: ReadSettings) -> str:
    """The separator that gives most lines the same number of fields, or else whitespace."""
    # Neither quoted text nor a decimal comma between spaces says anything about it.
    text = re.sub(r'(?<![^\s,;|:])"(?:[^"]|"")*+"', "quoted", "\n".join(lines))
    bare = [re.sub(r" \d+,\d+(?= |$)", " 0", line) for line in text.split("\n") if line.strip()]
    given = options.separator
    if given and (kind.main or 2 * sum(given in line for line in bare) > len(bare)):
        return given

    def agreement(separator: str) -> tuple[int, int]:
        counts = Counter(line.count(separator) for line in bare if separator in line)
        return max(((lines, count) for count, lines in counts.items()), default=(0, 0))

    best = max(_SEPARATORS, key=agreement)
    is_aligned = all(re.fullmatch(r"[\d.\s]+", line) for line in bare) and " " in "".join(bare)
    return best if 3 * agreement(best)[0] > len(bare) and not is_aligned else " "


def _are_lists(lines: list[str], options: ReadSettings) -> bool:
    """Lists differ in length and name each user once; a table with a broken row does not."""
    if options.columns:
        return options.columns == "lists"
    rows = [row for row in map(str.split, lines) if row]
    widths = {len(row) for row in rows}
    is_ragged = len(widths) > 2 or (len(widths) == 2 and not 1 < min(widths) <= 4)
    return (
        is_ragged
        and len({row[0] for row in rows}) == len(rows)
        and all(re.fullmatch(r"[^\W\d]*\d\w*", token) for row in rows for token in row[:50])
    )


def _read_lists(file: File, encoding: str) -> Sheet:
    total = 0
    for block in read_blocks(file, encoding):  # Here a row is an item, not a line.
        total += len(block.text.replace(b",", b" ").split()) - len(block.lines)
        limits.check_rows(str(file), total)
    parts, alone = [], 0
    for block in read_blocks(file, encoding):
        lines = block.text.decode().replace(",", " ").split("\n")[:-1]
        rows = {at: row for at, row in zip(block.lines, map(str.split, lines), strict=True) if row}
        counts = [len(row) - 1 for row in rows.values()]
        alone += counts.count(0)
        users = pd.array([row[0] for row in rows.values()], dtype="str").repeat(counts)
        items = pd.array([item for row in rows.values() for item in row[1:]], dtype="str")
        parts.append(pd.DataFrame({0: users, 1: items}, pd.Index(rows, dtype=int).repeat(counts)))
    heading = Heading(["first on a line", "rest of the line"], {"user": 0, "item": 1})
    dropped = Counter({"users listed with no items": alone})
    return Sheet(str(file), "lists of items", heading, pd.concat(parts), dropped=dropped)
