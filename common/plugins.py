"""Plug-ins: a researcher's own class, given as a file or as the class itself.

Settings hold a plug-in's name. For a file that is its path. A class is called `Name@fingerprint`,
and only the process that was given it can resolve that name: its code is never stored.
"""

import hashlib
import importlib.util
import inspect
import re
import sys
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from common.errors import InputError

# By name: each class that this process was given, and its fingerprint at that time.
_classes: dict[str, tuple[type, str]] = {}


def is_plugin(name: str) -> bool:
    """Tell whether a method's or a mechanism's name stands for a user's own code."""
    return is_plugin_file(name) or is_plugin_class(name)


def is_plugin_file(name: str) -> bool:
    return name.endswith(".py")


def is_plugin_class(name: str) -> bool:
    return re.fullmatch(r"\w+@[0-9a-f]{8}", name) is not None


def anchored(name: str) -> str:
    """Return the name in a form that other processes, in other folders, understand."""
    return str(Path(name).expanduser().resolve()) if is_plugin_file(name) else name


def register_class(kind: type, name: str | None = None) -> str:
    """Keep a class for this process, and return the name that stands for it in settings."""
    from common.fingerprint import fingerprint  # `--help` needs no NumPy.

    _require_concrete(kind, "")
    digest = fingerprint(kind)
    name = name or f"{kind.__name__}@{digest}"
    if not is_plugin_class(name):
        raise InputError(f"{name!r} is not the name of a class in a run, as in MyModel@1234abcd")
    _classes[name] = kind, digest
    return name


def require_unchanged(name: str) -> None:
    """Refuse a class that this process was not given, or that has changed since it was."""
    from common.fingerprint import fingerprint

    if fingerprint(kind := _registered(name)) != _classes[name][1]:
        raise InputError(
            f"the class {kind.__name__}, or a value or function that it uses, has changed since "
            f"it was given as {name}. Put that back, or accept the change with "
            f"coldframe.allow({kind.__name__}, in_place_of={name!r})"
        )


def load_plugin(name: str, base: type) -> Any:
    """Return the subclass of `base` that a plug-in's name stands for."""
    if is_plugin_class(name):
        if not issubclass(kind := _registered(name), base):
            raise InputError(f"{kind.__name__} must be a subclass of coldframe.{base.__name__}")
        return kind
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
    _require_concrete(found[0], f"{name}: ")
    return found[0]


def globals_of(kind: type) -> list[object]:
    """Return the global values that belong to a plug-in.

    They are all that its file defines or, since a notebook holds much else, those that a class
    given as itself refers to.
    """
    from common.fingerprint import values_used

    if any(kind is given for given, _ in _classes.values()):
        return values_used(kind)
    return [*vars(sys.modules[kind.__module__]).values()]


def _registered(name: str) -> type:
    if name in _classes:
        return _classes[name][0]
    short = name.partition("@")[0]
    if any(kind.__name__ == short for kind, _ in _classes.values()):
        raise InputError(
            f"this run needs {name}, and the class {short} given here differs from it in its code, "
            "in a value that it uses, or in the version of Python. Define it as it was, or accept "
            f"the change with coldframe.allow({short}, in_place_of={name!r})"
        )
    raise InputError(
        f"this run needs the class {name}, whose code is not stored with it. In Python, define "
        f"{short} as it was and call coldframe.allow({short}). To use a plug-in from the command "
        "line or another process, save it in a .py file and train with that file's path"
    )


def _require_concrete(kind: type, place: str) -> None:
    if missing := sorted(getattr(kind, "__abstractmethods__", ())):
        raise InputError(f"{place}{kind.__name__} must define {', '.join(missing)}")


@cache
def _execute(path: Path, digest: str) -> ModuleType:
    """Run the file, once for each content, so that an edit takes effect in a live process."""
    spec = importlib.util.spec_from_file_location(f"coldframe_plugin_{digest[:12]}", path)
    assert spec is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module
