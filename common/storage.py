"""Versioned, pickle-free files that are either whole or absent."""

import json
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from common.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path whose file takes the place of `path` once the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{secrets.token_hex(4)}.{path.name}")
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Mapping[str, Any], version: int) -> None:
    document = {"format_version": version, **content}
    write_text(path, json.dumps(document, indent=1, allow_nan=False) + "\n")


def read_json(path: Path, version: int) -> dict[str, Any]:
    """Read a file from `write_json` whose format is `version` or older."""
    try:
        return _checked(json.loads(path.read_bytes()), path, version)
    except (OSError, UnicodeDecodeError, json.JSONDecodeError) as error:
        raise InputError(f"{path} is missing or damaged: {error}") from error


def write_arrays(
    path: Path, arrays: Mapping[str, NDArray[Any]], header: Mapping[str, Any], version: int
) -> None:
    """Write arrays and a JSON header as one safetensors file."""
    metadata = {"coldframe": json.dumps({"format_version": version, **header})}
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    with replacing(path) as temporary:
        temporary.write_bytes(save(contiguous, metadata))


def read_arrays(path: Path, version: int) -> tuple[dict[str, NDArray[Any]], dict[str, Any]]:
    """Read the arrays and header of a file from `write_arrays`, of `version` or older."""
    try:
        with safe_open(path, framework="numpy") as stored:
            header = json.loads((stored.metadata() or {}).get("coldframe", "{}"))
            names = stored.keys()
            header = _checked(header, path, version)
            return {name: stored.get_tensor(name) for name in names}, header
    except (OSError, SafetensorError, json.JSONDecodeError) as error:
        raise InputError(f"{path} is missing or damaged: {error}") from error


def _checked(document: object, path: Path, version: int) -> dict[str, Any]:
    if not isinstance(document, dict) or not isinstance(document.get("format_version"), int):
        raise InputError(f"{path} was not written by Coldframe: it has no format version")
    if document["format_version"] > version:
        raise InputError(
            f"{path} has format version {document['format_version']}, and this release reads "
            f"up to {version}: upgrade Coldframe"
        )
    return document
