"""CSV that a spreadsheet opens as text, and that the reader takes back unchanged."""

import re
from pathlib import Path
from typing import Any, TextIO

import pandas as pd
from pandas.api.types import is_numeric_dtype

from common.storage import replacing

# Text that already starts with the guard gets another, so that removing one is always right.
_FORMULA = re.compile(r"'*\s*[=+\-@]")
_NUMBER = re.compile(r"[-+]\d+(\.\d+)?([eE][-+]?\d+)?")


def write_csv(frame: pd.DataFrame, target: str | Path | TextIO) -> None:
    """Write a frame without its index. A file appears whole or not at all."""
    safe = frame.rename(columns=_guarded)
    for position, (_, column) in enumerate(frame.items()):
        if not is_numeric_dtype(column):
            changes = {cell: new for cell in column.unique() if (new := _guarded(cell)) is not cell}
            if changes:
                cells = column.astype(object)
                safe.isetitem(position, cells.mask(cells.isin(changes), cells.map(changes)).array)
    if isinstance(target, str | Path):
        with replacing(Path(target)) as temporary:
            safe.to_csv(temporary, index=False, lineterminator="\n")
    else:
        safe.to_csv(target, index=False, lineterminator="\n")


def unguarded(text: str) -> str:
    """Text without the apostrophe that `write_csv` puts before a would-be formula."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def _guarded(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    if "\r" in cell:  # It would not be quoted, and so would start a row of its own.
        cell = re.sub(r"\r\n?", "\n", cell)
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell
