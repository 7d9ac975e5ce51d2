"""Classes as plug-ins: from the user's class to the name that stands for it in settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from common import consent
from common.errors import InputError
from common.plugins import is_plugin_class, register_class

_CODE_SETTINGS = ("method", "privacy")


def allow(file: str | Path | type, *, in_place_of: str | None = None) -> None:
    """Let stored runs use a plug-in. Training with a plug-in allows it too.

    A file stays allowed, with every copy of it, for as long as its content is the same. A class
    is allowed in this process only, because a run stores its name and fingerprint, not its code.

    Args:
        file: A model's or mechanism's `.py` file, or the class itself.
        in_place_of: For a class that has changed since a run was trained with it, the name that
            the run knows it by, as the refusal gives it.

    Raises:
        InputError: If there is no such file, or the class lacks a method that it must define.

    Example:
        >>> class Biases(coldframe.Model):
        ...     def adapt(self, weights, items, ratings):
        ...         return ratings.mean()
        ...     def predict(self, weights, user, item):
        ...         return user + item[1]
        >>> coldframe.allow(Biases)
    """
    if isinstance(file, type):
        register_class(file, in_place_of)
    elif in_place_of is None and isinstance(file, str | Path):
        consent.allow(file)
    else:
        raise InputError("allow takes a .py file or a class, and in_place_of only with a class")


def with_classes_named(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options with a name in place of each class, also in the list of an axis."""
    return {
        key: _named(key, value) if key in _CODE_SETTINGS else value
        for key, value in options.items()
    }


def class_among(options: Mapping[str, Any]) -> str | None:
    """Return the name of the first plug-in class among options from `with_classes_named`."""
    for value in map(options.get, _CODE_SETTINGS):
        for name in value if isinstance(value, list) else [value]:
            if isinstance(name, str) and is_plugin_class(name):
                return name
    return None


def refuse_classes(options: Mapping[str, Any], elsewhere: str, instead: str = "") -> None:
    """Refuse a plug-in class for work that `elsewhere` would do in other processes."""
    if name := class_among(options):
        raise InputError(
            f"the class {name.partition('@')[0]} exists only in this process, and {elsewhere} "
            f"runs in others: {instead}save the class in a .py file and give that file's path"
        )


def _named(key: str, value: object) -> object:
    if isinstance(value, list | tuple | set):
        return [_named(key, one) for one in value]
    if hasattr(type(value), "__abstractmethods__") and not isinstance(value, type | Path):
        raise InputError(f"option {key}: give the class {type(value).__name__}, not an instance")
    return register_class(value) if isinstance(value, type) else value
