"""Plain-text tables for the terminal."""

import textwrap
from collections.abc import Mapping, Sequence

WIDTH = 100


def printable(text: object) -> str:
    """Replace unprintable characters by spaces, so that users' text cannot move the cursor."""
    return "".join(letter if letter.isprintable() else " " for letter in str(text))


def table(rows: Sequence[Sequence[object]], left: Sequence[int] = (0,)) -> str:
    """Lay out rows as aligned text. Columns are aligned right, except those numbered in `left`."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    formats = [f"{'<' if at in left else '>'}{width}" for at, width in enumerate(widths)]
    return "\n".join("  ".join(map(format, row, formats)).rstrip() for row in cells)


def labelled(facts: Mapping[str, object]) -> str:
    """Lay out each label with its text beside it, wrapped to the terminal's usual width."""
    indent = max(map(len, facts)) + 2
    return "\n".join(
        textwrap.fill(
            printable(text),
            WIDTH,
            initial_indent=label.ljust(indent),
            subsequent_indent=" " * indent,
            break_on_hyphens=False,
            break_long_words=False,
        )
        for label, text in facts.items()
    )
