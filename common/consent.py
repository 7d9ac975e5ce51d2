"""Which plug-in files a stored run may execute: those whose very bytes the user has asked for."""

import hashlib
import os
import shlex
from contextlib import suppress
from pathlib import Path

from common.errors import InputError
from common.plugins import is_plugin
from common.text import printable

_allowed: set[str] = set()


def allow(file: str | Path) -> None:
    """Let stored runs execute this file, and any copy of it. Training with it does the same."""
    _allowed.add(digest := _digest(Path(file).expanduser()))
    with suppress(OSError):  # With a read-only home, consent lasts as long as the process.
        _records().mkdir(parents=True, exist_ok=True)
        (_records() / digest).touch()


def require_allowed(*names: str) -> None:
    """For the names of a method or a mechanism that were read from a run, not given by the user."""
    for name in filter(is_plugin, names):
        digest = _digest(Path(name).expanduser())
        if digest not in _allowed and not (_records() / digest).exists():
            raise InputError(
                f"this run needs the code in {printable(name)}, which you have not run before. "
                f"Read it, and if you trust it: coldframe allow {shlex.quote(printable(name))}"
            )


def beside(folder: Path, name: str) -> str:
    """A method's name, where a plug-in is taken to be the copy that lies in `folder`."""
    return str(folder / Path(name).name) if is_plugin(name) else name


def _digest(path: Path) -> str:
    if not path.is_file():
        raise InputError(f"{printable(path)} could not be loaded: there is no such file")
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _records() -> Path:
    import pooch

    cache = os.environ.get("COLDFRAME_CACHE") or pooch.os_cache("coldframe")
    return Path(cache).expanduser() / "allowed"
