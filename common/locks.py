"""File locks between processes. The OS frees a lock when its holder dies."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from common.errors import InputError


@contextmanager
def exclusive(path: Path, *, refusal: str | None = None) -> Iterator[None]:
    """Lock a folder, or a `.lock` file that is made if need be.

    If another holds it, wait; or given a `refusal`, raise that at once.
    """
    flags = os.O_WRONLY | os.O_CREAT if path.name.endswith(".lock") else os.O_RDONLY
    with opened(path, flags) as descriptor:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (fcntl.LOCK_NB if refusal else 0))
        except BlockingIOError:
            raise InputError(refusal) from None
        yield


@contextmanager
def opened(path: Path, flags: int = os.O_RDONLY) -> Iterator[int]:
    """Open a file descriptor for the block. Unlike a file object, it may be a folder's."""
    descriptor = os.open(path, flags, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
