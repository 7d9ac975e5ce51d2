"""Text with a row on each line: separated fields, or a user and then that user's items."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from common.config.reading import ReadSettings
from common.data import limits
from common.data.columns import PREDICTIONS, Kind, find_header
from common.data.files import Block
from common.data.layouts import Layout
from common.data.sheet import Heading, Sheet, find_heading
from common.errors import InputError

if TYPE_CHECKING:
    from _csv import Reader

_SEPARATORS = {"::": "::", "\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars"}
_SAMPLE_LINES = 500
# The parsers split on one character, so this one stands in for "::".
_UNIT_SEPARATOR = "\x1f"


def read_delimited(
    name: str, blocks: Iterator[Block], kind: Kind, options: ReadSettings, layout: Layout
) -> Sheet:
    first = next(blocks)
    lines = first.text.decode().split("\n", _SAMPLE_LINES)[:-1]
    parser = _Parser(name, layout.separator or _find_separator(lines, kind, options), layout)
    rows = parser.sample(first)
    may_be_lists = "user" in kind.names and kind is not PREDICTIONS and not layout.columns
    if may_be_lists and find_header(rows, kind, options) is None and _are_lists(lines, options):
        return _read_lists(name, chain([first], blocks))
    heading = find_heading(f"{name}, line", rows, kind, options, layout)
    data = Block(first.text.split(b"\n", heading.start)[-1], first.lines[heading.start :])
    cells = pd.concat(parser.parse(chain([data], blocks), heading, heading.wanted(kind)))
    separated = _SEPARATORS.get(parser.separator, repr(parser.separator).replace("' '", "spaces"))
    return Sheet(name, f"text separated by {separated}", heading, cells)


@dataclass(frozen=True)
class _Parser:
    """Arrow parses a regular block; the csv module takes the others, and can name a line."""

    name: str
    separator: str
    layout: Layout

    @property
    def delimiter(self) -> str:
        return _UNIT_SEPARATOR if self.separator == "::" else self.separator

    @property
    def quoted(self) -> bool:
        return self.layout.quoted and self.separator != "::"

    def sample(self, block: Block) -> list[list[str]]:
        """The first rows, each at the position of its line."""
        head = b"\n".join(block.text.split(b"\n", _SAMPLE_LINES)[:-1]) + b"\n"
        reader = self._csv_reader(io.StringIO(self._uniform(head).decode()))
        rows: list[list[str]] = []
        with suppress(csv.Error):  # `parse` meets it again, and names the line.
            for row in reader:
                rows += [row] + [[]] * (reader.line_num - len(rows) - 1)
        return rows

    def parse(
        self, blocks: Iterable[Block], heading: Heading, wanted: list[int]
    ) -> Iterator[pd.DataFrame]:
        width = len(heading.names)
        uniform = (replace(block, text=self._uniform(block.text)) for block in blocks)
        for block in uniform:
            cells = self._parse_regular(block, width, wanted)
            if cells is None:
                rows = dict(self._records(block, uniform, width))
                picked = [[row[at] for at in wanted] for row in rows.values()]
                cells = pd.DataFrame(picked, pd.Index(rows, dtype=int), wanted, dtype="str")
            yield cells

    def _uniform(self, text: bytes) -> bytes:
        if self.separator == "::":
            return text.replace(b"::", _UNIT_SEPARATOR.encode())
        if self.separator == " ":
            text = text.replace(b"\t", b" ")
            is_gap = np.frombuffer(text, np.uint8) <= ord(" ")
            if text.startswith(b" ") or (is_gap[1:] & is_gap[:-1]).any():
                while b"  " in text:
                    text = text.replace(b"  ", b" ")
                text = text.replace(b" \n", b"\n").replace(b"\n ", b"\n").lstrip(b" ")
        return text

    def _parse_regular(self, block: Block, width: int, wanted: list[int]) -> pd.DataFrame | None:
        """The block's cells, if each line is one row of `width` fields and plainly quoted."""
        text = block.text
        has_quotes = self.quoted and b'"' in text
        if has_quotes and (text.count(b'"') % 2 or f'{self.delimiter} "'.encode() in text):
            return None
        names = [str(at) for at in range(width)]
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(text),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(text) + 1, column_names=names
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.delimiter,
                    quote_char='"' if has_quotes else False,
                    escape_char=self.layout.escape or False,
                    ignore_empty_lines=False,
                ),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(names, pa.large_string()),
                    include_columns=[names[at] for at in wanted],
                ),
            )
        except pa.ArrowInvalid:
            return None
        if len(table) != len(block.lines):
            return None
        arrays = (pd.array(column, dtype="str") for column in table.columns)
        return pd.DataFrame(dict(zip(wanted, arrays, strict=True)), pd.Index(block.lines))

    def _records(
        self, block: Block, later: Iterator[Block], width: int
    ) -> Iterator[tuple[int, list[str]]]:
        """A block's rows by line number. A quoted field that runs past it draws on `later`."""
        held: list[str] = []

        def lines() -> Iterator[str]:
            for part in chain([block], later):
                start = len(held)
                held.extend(io.StringIO(part.text.decode()))
                yield from held[start:]

        reader, done = self._csv_reader(lines()), 0
        while block.lines and (done == 0 or done < len(held)):
            line = block.lines.start + done
            try:
                row = next(reader)
                if any("\n" in cell for cell in row):
                    # A stray quote would swallow the rows below it without this second look.
                    list(self._csv_reader(held[done : reader.line_num], strict=True))
            except csv.Error as error:
                problem = f"a quote is never closed, or a field is too long ({error})"
                raise InputError(f"{self.name}, line {line}: {problem}") from None
            done = reader.line_num
            if not any(map(str.strip, row)):
                continue
            if len(row) < width or any(map(str.strip, row[width:])):
                raise InputError(
                    f"{self.name}, line {line}: expected {width} fields separated by "
                    f"{self.separator!r}, found {len(row)}; mend the line, or give --separator "
                    "(or --columns lists, if each line holds a user and that user's items)"
                )
            yield line, row

    def _csv_reader(self, lines: Iterable[str], strict: bool = False) -> "Reader":
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            escapechar=self.layout.escape,
            skipinitialspace=True,
            strict=strict,
        )


def _find_separator(lines: list[str], kind: Kind, options: ReadSettings) -> str:
    """The separator that gives most lines the same number of fields, or else whitespace."""
    # Neither quoted text nor a decimal comma between spaces says anything about it.
    bare = [re.sub(r'"[^"]*"| \d+,\d+(?= |$)', "", line) for line in lines if line.strip()]
    given = options.separator
    if given and (kind.main or 2 * sum(given in line for line in bare) > len(bare)):
        return given

    def agreement(separator: str) -> tuple[int, int]:
        counts = Counter(line.count(separator) for line in bare if separator in line)
        return max(((lines, count) for count, lines in counts.items()), default=(0, 0))

    best = max(_SEPARATORS, key=agreement)
    return best if 3 * agreement(best)[0] >= len(bare) else " "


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


def _read_lists(name: str, blocks: Iterable[Block]) -> Sheet:
    parts, total, alone = [], 0, 0
    for block in blocks:
        lines = block.text.decode().replace(",", " ").split("\n")[:-1]
        rows = {at: row for at, row in zip(block.lines, map(str.split, lines), strict=True) if row}
        counts = [len(row) - 1 for row in rows.values()]
        total, alone = total + sum(counts), alone + counts.count(0)
        limits.check_rows(name, total)
        users = pd.array([row[0] for row in rows.values()], dtype="str").repeat(counts)
        items = pd.array([item for row in rows.values() for item in row[1:]], dtype="str")
        parts.append(pd.DataFrame({0: users, 1: items}, pd.Index(rows, dtype=int).repeat(counts)))
    heading = Heading(["first on a line", "rest of the line"], {"user": 0, "item": 1})
    dropped = Counter({"users listed with no items": alone})
    return Sheet(name, "lists of items", heading, pd.concat(parts), dropped=dropped)
