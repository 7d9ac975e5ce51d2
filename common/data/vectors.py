"""Item columns in which each cell is a vector of numbers, such as a text's embedding."""

import re
from typing import Any

import numpy as np

from common.arrays import Floats
from common.data import limits
from common.data.cells import as_text
from common.data.columns import plain
from common.data.sheet import Column, Sheet

_NAMED = r".*(embeddings?|emb|vectors?|vec|factors)\d*"
_SAMPLE = 50


def read_vectors(sheet: Sheet, column: Column, header: str, unknown: list[str]) -> Floats | None:
    """Read a column as [items, length], with NaN where unknown; None if it holds no vectors."""
    cells = column.to_numpy(object)
    is_sequence = header.strip().endswith(":float_seq")
    is_named = is_sequence or re.fullmatch(_NAMED, plain(header)) is not None
    vectors: list[Floats] = []
    sample: list[Floats] = []
    for at, cell in enumerate(cells):
        parts = _parts(cell, is_named, unknown)
        row = _numbers(parts)
        if row is None:
            is_cut_short = re.match(r"\[ ?-?\d.* \.\.\. ", as_text(cell), re.DOTALL)
            if not is_cut_short and not (_are_vectors(sample, is_named) and len(sample[0]) > 1):
                return None
            problem = (
                "is not a whole list of numbers: mend it, or name the column in --drop-columns"
            )
            raise sheet.error(column, np.arange(len(cells)) == at, problem)
        vectors.append(row)
        if len(row) and len(sample) < _SAMPLE:
            sample.append(row)
    lengths = np.array([len(row) for row in vectors])
    if not _are_vectors(sample, is_named) or lengths.max() < 2:
        return None
    limits.check_columns(sheet.name, int(lengths.max()))
    misfits = (lengths > 0) & (lengths != len(sample[0]))
    if misfits.any() and not is_sequence:  # RecBole pads its sequences.
        if not is_named and not _has_fractions(sample):
            return None
        problem = f"does not hold {len(sample[0])} numbers as the first vector does"
        raise sheet.error(column, misfits, problem)
    matrix = np.full((len(vectors), lengths.max()), np.nan)
    matrix[np.arange(lengths.max()) < lengths[:, None]] = np.concatenate(vectors)
    return np.where(np.isfinite(matrix), matrix, np.nan)


def _parts(cell: Any, is_named: bool, unknown: list[str]) -> Any:
    """A cell's entries: none if it is unknown, and None if it is no list."""
    if isinstance(cell, list | tuple | np.ndarray):
        return cell
    text = as_text(cell)
    if text.lower() in unknown:
        return []
    is_list = text[0] + text[-1] in ("[]", "()")
    parts = re.findall(r"[^\s,;|]+", text[1:-1] if is_list else text)
    are_decimals = len(parts) > 2 and all(part.count(".") == 1 for part in parts)
    return parts if is_list or is_named or are_decimals else None


def _numbers(parts: Any) -> Floats | None:
    try:
        numbers = np.asarray(parts, np.float64)
    except (TypeError, ValueError):
        return None
    return numbers if numbers.ndim == 1 else None


def _are_vectors(sample: list[Floats], is_named: bool) -> bool:
    """Whether lists of numbers are vectors. Distinct whole ones are tags, unless named so."""
    lengths = {len(parts) for parts in sample}
    if not sample or (len(lengths) > 2 and not is_named):
        return False
    has_repeats = 2 * sum(len({*parts}) < len(parts) for parts in sample) > len(sample)
    return is_named or has_repeats or _has_fractions(sample)


def _has_fractions(sample: list[Floats]) -> bool:
    numbers = np.concatenate(sample)
    return bool((numbers[np.isfinite(numbers)] % 1).any() or (numbers < 0).any())
