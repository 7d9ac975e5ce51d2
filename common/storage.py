"""Versioned, checksummed, pickle-free files that are either whole or absent.

Only its owner can read a file, unless it is written as `shared`, which leaves that to the umask.
"""

import errno
import json
import os
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import save

from common.errors import DiskFullError
from common.integrity import FORMAT_VERSION, Arrays, Entries, reading, sealed, verified
from common.locks import opened

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a full disk in the block into a `DiskFullError` that names `path`."""
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise DiskFullError(
            f"the disk is full, so {path} could not be written ({error.strerror}): make room "
            "and try again, with --resume if a run had begun"
        ) from error


@contextmanager
def replacing(path: Path, *, shared: bool = False) -> Iterator[Path]:
    """Yield a temporary path whose file takes the place of `path` once the block succeeds."""
    temporary = path.with_name(f".{secrets.token_hex(4)}.{path.name}")
    with writing(path):
        path.parent.mkdir(0o777 if shared else 0o700, parents=True, exist_ok=True)
        temporary.touch(0o666 if shared else 0o600, exist_ok=False)
        try:
            yield temporary
            sync(temporary)
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)


@contextmanager
def reserving(path: Path, size: int) -> Iterator[Callable[[bytes], None]]:
    """Take `size` bytes of the disk now, and yield a function that makes `path` out of them."""
    spare = path.with_name(f".reserved.{path.name}")

    def write(content: bytes) -> None:
        with writing(path):
            with spare.open("rb+") as file:
                file.write(content)
                file.truncate()
            sync(spare)
            spare.replace(path)

    try:
        with writing(path), opened(spare, os.O_WRONLY | os.O_CREAT) as descriptor:
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(descriptor, 0, size)
            else:  # macOS
                spare.write_bytes(bytes(size))
        yield write
    finally:
        spare.unlink(missing_ok=True)


def sync(path: Path) -> None:
    """Wait until a file, or the names in a folder, would survive a power cut."""
    with opened(path) as descriptor:
        os.fsync(descriptor)


def write_text(path: Path, text: str, *, shared: bool = False) -> None:
    """Write UTF-8 text atomically."""
    with replacing(path, shared=shared) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_json(
    path: Path, content: Mapping[str, Any], version: int = FORMAT_VERSION, *, shared: bool = False
) -> str:
    """Write plain JSON, and return its checksum."""
    document = sealed(content, {}, version)
    write_text(path, json.dumps(document, indent=1, allow_nan=False) + "\n", shared=shared)
    return str(document["checksum"])


def read_json(path: Path) -> dict[str, Any]:
    """Read a file from `write_json`, of this or an earlier version."""
    with reading(path):
        return verified(path.read_bytes(), {}, path)


def encode_arrays(
    arrays: Arrays, header: Mapping[str, Any], version: int = FORMAT_VERSION
) -> bytes:
    """Encode arrays and a JSON header as the bytes of one safetensors file."""
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    return save(contiguous, {"coldframe": json.dumps(sealed(header, contiguous, version))})


def write_arrays(
    path: Path,
    arrays: Arrays,
    header: Mapping[str, Any],
    version: int = FORMAT_VERSION,
    *,
    shared: bool = False,
) -> None:
    """Write arrays and a JSON header atomically, as one safetensors file."""
    with replacing(path, shared=shared) as temporary:
        temporary.write_bytes(encode_arrays(arrays, header, version))


def read_arrays(path: Path) -> tuple[dict[str, NDArray[Any]], dict[str, Any]]:
    """Read the arrays and header of a file from `write_arrays`, of this or an earlier version."""
    with reading(path), safe_open(path, framework="numpy") as stored:
        names = stored.keys()
        arrays = Entries(((name, stored.get_tensor(name)) for name in names), path)
        return arrays, verified((stored.metadata() or {}).get("coldframe", "{}"), arrays, path)
