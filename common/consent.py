"""Decides which plug-ins a stored run may execute.

They are the files whose very bytes the user has asked for, and the classes given to this process.
"""

import hashlib
import os
import shlex
from contextlib import suppress
from pathlib import Path

from common.errors import InputError
from common.plugins import is_plugin_class, is_plugin_file, require_unchanged
from common.text import printable

_allowed: set[str] = set()


def allow(file: str | Path) -> None:
    """Let stored runs execute this file, and any copy of it. Training with it does the same."""
    _allowed.add(digest := _digest(Path(file).expanduser()))
    with suppress(OSError):  # With a read-only home, consent lasts as long as the process.
        _records().mkdir(parents=True, exist_ok=True)
        (_records() / digest).touch()


def require_allowed(*names: str) -> None:
    """Refuse any plug-in, among names read from a run, that the user has not asked for."""
    for name in filter(is_plugin_class, names):
        require_unchanged(name)
    for name in filter(is_plugin_file, names):
        digest = _digest(Path(name).expanduser())
        if digest not in _allowed and not (_records() / digest).exists():
            raise InputError(
                f"this run needs the code in {printable(name)}, which you have not run before. "
                f"Read it, and if you trust it: coldframe allow {shlex.quote(printable(name))}"
            )


def beside(folder: Path, name: str) -> str:
    """Return a method's name, with a plug-in file taken to be its copy in `folder`."""
    return str(folder / Path(name).name) if is_plugin_file(name) else name


def _digest(path: Path) -> str:
    if not path.is_file():
        raise InputError(f"{printable(path)} could not be loaded: there is no such file")
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _records() -> Path:
    import pooch

    cache = os.environ.get("COLDFRAME_CACHE") or pooch.os_cache("coldframe")
    return Path(cache).expanduser() / "allowed"
