"""A report's tables, as text, CSV and LaTeX."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from common.text import printable, table
from simulations.report.points import Estimate

Cell = str | Estimate | None
_LATEX = str.maketrans(
    {letter: "\\" + letter for letter in "&%$#_{}"}
    | {letter: f"{{{letter}}}" for letter in "[*"}  # They would be options of the line break.
    | {letter: f"${letter}$" for letter in "<>|"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"ε": r"$\varepsilon$", "δ": r"$\delta$"}
)


@dataclass(frozen=True)
class ResultTable:
    """A table of a report. `name` is the stem of its files."""

    name: str
    header: list[str]
    rows: list[list[Cell]]

    @classmethod
    def of(cls, name: str, rows: Sequence[Mapping[str, Cell]]) -> "ResultTable | None":
        """Build a table without its empty columns, or None if that leaves only the first."""
        keys = dict.fromkeys(key for row in rows for key in row)
        header = [key for key in keys if any(row.get(key) for row in rows)]
        cells = [[row.get(key) for key in header] for row in rows]
        return cls(name, header, cells) if header[1:] else None

    @property
    def numeric(self) -> list[bool]:
        columns = zip(*self.rows, strict=True)
        return [any(isinstance(cell, Estimate) for cell in column) for column in columns]

    def text(self) -> str:
        def shown(cell: Cell) -> str:
            return (
                " ±".join(filter(None, cell.texts())) if isinstance(cell, Estimate) else cell or ""
            )

        header = [title.replace("ε", "epsilon") for title in self.header]
        left = [at for at, numeric in enumerate(self.numeric) if not numeric]
        return table([header, *([shown(cell) for cell in row] for row in self.rows)], left)

    def frame(self) -> pd.DataFrame:
        """Return the table in full precision, with each interval in two columns of its own."""
        columns: dict[str, list[Any]] = {}
        for title, cells in zip(self.header, zip(*self.rows, strict=True), strict=True):
            key = title.replace("ε", "epsilon").replace("δ", "delta")
            columns[key] = [c.value if isinstance(c, Estimate) else c for c in cells]
            wide = [c if isinstance(c, Estimate) and c.margin is not None else None for c in cells]
            for end, side in (("low", -1), ("high", 1)) if any(wide) else ():
                columns[f"{key} {end}"] = [c and c.value + side * (c.margin or 0) for c in wide]
        return pd.DataFrame(columns)

    def latex(self) -> str:
        """Return a tabular for the booktabs package."""
        rows: list[Sequence[Cell]] = [self.header, *self.rows]
        head, *body = (" & ".join(map(_latex, row)) + r" \\" for row in rows)
        alignment = "".join("r" if numeric else "l" for numeric in self.numeric)
        lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", head, r"\midrule", *body]
        return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def _latex(cell: Cell) -> str:
    if isinstance(cell, Estimate):
        joined = r" \pm ".join(filter(None, cell.texts()))
        return "$" + joined.replace("%", r"\%").replace(",", "{,}") + "$"
    return printable(cell or "--").translate(_LATEX)
