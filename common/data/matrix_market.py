"""MatrixMarket files, where an id is the number of a row or column, from 1."""

import io
import re
from typing import Any

import pandas as pd

from common.config.reading import ReadSettings
from common.data import limits
from common.data.columns import TableKind, roles_by_name
from common.data.files import File, read_blocks
from common.data.sheet import Heading, Sheet
from common.errors import InputError

BANNER = (b"%%matrixmarket", b"%matrixmarket")
_MIRRORED = "one user's entry stands for another's edge too (save it as general, not symmetric)"


def read_matrix_market(file: File, encoding: str, kind: TableKind, options: ReadSettings) -> Sheet:
    """Read a sparse or dense MatrixMarket file as ratings or trust edges."""
    name = str(file)
    if kind.required < 2:
        raise InputError(f"{name} is a MatrixMarket file, which has no ids for {kind.noun}")
    text = b"".join(block.text for block in read_blocks(file, encoding)).lstrip()
    matrix, field, symmetry = _parse(name, text)
    if symmetry != "general" and kind.has_pairs:
        raise InputError(
            f"{name} is a {symmetry} MatrixMarket file, in which one user's entry stands for "
            "another's too: save it as general"
        )
    roles = list(kind.names)[:2]
    if kind.has_pairs and (options.columns or "").startswith("item,"):
        roles.reverse()
    if not hasattr(matrix, "row"):
        if not kind.has_pairs:
            raise InputError(f"{name} is a dense MatrixMarket file: save its edges as coordinates")
        limits.check_columns(name, matrix.shape[1])
        cells = pd.DataFrame(matrix if roles[0] == "user" else matrix.T)
        cells.index += 1
        heading = Heading(
            [str(at + 1) for at in range(cells.shape[1])], {}, written=False, matrix=0
        )
        return Sheet(name, "MatrixMarket", heading, cells, "row")
    names = [*roles, "rating" if kind.has_pairs else "weight"][: 2 if field == "pattern" else 3]
    columns = (matrix.row + 1, matrix.col + 1, matrix.data)
    cells = pd.DataFrame(dict(enumerate(columns)), pd.RangeIndex(1, matrix.nnz + 1))
    heading = Heading(
        names, roles_by_name(name, names, kind, options.without_names()), written=False
    )
    guesses = [_MIRRORED] * (symmetry != "general")
    return Sheet(name, "MatrixMarket", heading, cells, "entry", guesses=guesses)


def _parse(name: str, text: bytes) -> tuple[Any, str, str]:
    """Parse the text with SciPy, and return the matrix, its field and its symmetry."""
    import scipy.io

    # SciPy cuts 4.5 to 4 in a file that claims to hold integers, and 4,5 in any file.
    text = re.sub(rb"(?i)\A(\S+ +\w+ +\w+ +)integer", rb"\1real", text)
    if comma := re.search(rb"(?m)^[^%\n]*,", text) if b"," in text else None:
        line = text.count(b"\n", 0, comma.start()) + 1
        raise InputError(f"{name}, line {line}: MatrixMarket has no commas, and decimals a point")
    try:
        _, _, entries, _, field, symmetry = scipy.io.mminfo(io.BytesIO(text))
        limits.check_rows(name, entries)
        if field == "complex" or not entries:
            raise ValueError("it holds no real numbers")
        return scipy.io.mmread(io.BytesIO(text)), field, symmetry
    except InputError:
        raise
    except (ValueError, OverflowError) as error:
        raise InputError(f"{name} cannot be read as MatrixMarket: {error}") from error
