"""Loading a researcher's own class from a file, without touching `sys.path`."""

import hashlib
import importlib.util
import inspect
import sys
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from common.errors import InputError


def is_plugin(name: str) -> bool:
    return name.endswith(".py")


def anchored(name: str) -> str:
    """The name in a form that other processes, in other folders, understand."""
    return str(Path(name).expanduser().resolve()) if is_plugin(name) else name


def load_plugin(name: str, base: type) -> Any:
    """The one subclass of `base` that the file defines."""
    path = Path(anchored(name))
    try:
        module = _execute(path, hashlib.sha256(path.read_bytes()).hexdigest())
    except Exception as error:
        raise InputError(f"{name} could not be loaded: {type(error).__name__}: {error}") from error
    found = [
        value
        for value in vars(module).values()
        if inspect.isclass(value) and issubclass(value, base)
        if value.__module__ == module.__name__
    ]
    if len(found) != 1:
        raise InputError(f"{name} must define one coldframe.{base.__name__}, not {len(found)}")
    if missing := sorted(getattr(found[0], "__abstractmethods__", ())):
        raise InputError(f"{name}: {found[0].__name__} must define {', '.join(missing)}")
    return found[0]


@cache
def _execute(path: Path, digest: str) -> ModuleType:
    """Runs once for each content of the file, so an edit takes effect in a live process."""
    spec = importlib.util.spec_from_file_location(f"coldframe_plugin_{digest[:12]}", path)
    assert spec is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module
