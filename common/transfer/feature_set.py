"""What a source ships, by message or by file, and the checks that the target puts it through."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from common.arrays import Floats
from common.config.transfer import MAX_ROWS, MIN_ROWS
from common.errors import InputError
from common.privacy.statement import Statement
from common.storage import read_arrays, write_arrays
from common.transfer.releases import RELEASES, is_synthetic

SUFFIXES = (".features", ".safetensors")
_LARGEST_VALUE = 1e6  # squared distances must stay finite in 32 bits


@dataclass(frozen=True, repr=False)
class FeatureSet:
    """Interaction features [rows, dim] in random order, and their privacy statement."""

    vectors: Floats
    privacy: Statement

    def __repr__(self) -> str:
        rows, width = self.vectors.shape
        return f"<FeatureSet of {rows:,} vectors of width {width}; {self.privacy.headline()}>"

    @property
    def synthetic(self) -> bool:
        """Tell whether the vectors were drawn from a Gaussian, and are of no real interaction."""
        return is_synthetic(self.privacy.mechanism)

    def parts(self) -> tuple[dict[str, NDArray[Any]], dict[str, Any]]:
        """Return the arrays and the header, which are all that leaves the source."""
        return {"features": self.vectors}, {"privacy": self.privacy.model_dump(mode="json")}

    @classmethod
    def checked(
        cls,
        arrays: Mapping[str, NDArray[Any]],
        header: Mapping[str, Any],
        name: str,
        dim: int | None,
    ) -> Self:
        """Rebuild from `parts` that another party made. `dim` is the width needed, if any."""
        vectors = arrays.get("features")
        if vectors is None or vectors.ndim != 2 or vectors.dtype.kind != "f":
            raise InputError(
                f"{name} holds no table of features: make one with `coldframe features`"
            )
        rows, width = vectors.shape
        if dim is not None and width != dim:
            raise InputError(
                f"{name} has features of width {width}, but the target's dim is {dim}: "
                f"add --set dim={width}, or ask the source for width {dim}"
            )
        if not MIN_ROWS <= rows <= MAX_ROWS:
            problem = "too few" if rows < MIN_ROWS else "too many"
            raise InputError(
                f"{name} has {problem} rows of features: {rows:,}, where {MIN_ROWS} to "
                f"{MAX_ROWS:,} are needed"
            )
        if len(bad := np.flatnonzero(~(np.abs(vectors) <= np.float32(_LARGEST_VALUE)).all(axis=1))):
            raise InputError(
                f"{name}, row {bad[0] + 1}: a NaN, an infinity or a value past {_LARGEST_VALUE:g}"
            )
        return cls(vectors.astype(np.float32), _checked_statement(header.get("privacy"), name))

    def save(self, path: str | Path) -> None:
        """Write the feature file that `transfer` takes as a source."""
        write_arrays(Path(path).expanduser(), *self.parts(), shared=True)

    @classmethod
    def load(cls, path: Path, dim: int | None = None) -> Self:
        return cls.checked(*read_arrays(path), str(path), dim)


def _checked_statement(given: object, name: str) -> Statement:
    try:
        statement = Statement.model_validate(given)
    except ValidationError:
        raise InputError(f"{name} has no readable privacy statement") from None
    epsilon, delta = statement.epsilon, statement.delta
    kind = RELEASES.get(statement.mechanism)
    if epsilon is not None and kind and not kind.protects:
        raise InputError(f"{name} states an epsilon for raw samples, which have none")
    if epsilon is not None and not (0 <= epsilon < np.inf and delta is not None and 0 <= delta < 1):
        raise InputError(f"{name} states an impossible epsilon ({epsilon}) or delta ({delta})")
    return statement


def is_feature_file(path: Path) -> bool:
    """Tell a feature file by its ending or, since it may have any name, by its first bytes."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(10)
    return path.suffix in SUFFIXES or start[4:] == b'\0\0\0\0{"'
