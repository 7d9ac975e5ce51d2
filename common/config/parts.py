"""Finding the settings that no running component of a job reads."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from common.config.base import Settings

Job = TypeVar("Job")


class IdleWarning(UserWarning):
    """A setting was given that the job does not read."""


@dataclass(frozen=True)
class Need(Generic[Job]):
    """A condition on a job, and the `option` that meets it."""

    option: str
    holds: Callable[[Job], object]


@dataclass(frozen=True)
class Component(Generic[Job]):
    """A piece of the product: the settings that it reads, and all that it needs in order to run."""

    name: str
    reads: str
    """Names, with spaces between them."""
    needs: tuple[Need[Job], ...]


def unread(components: Iterable[Component[Job]], job: Job) -> dict[str, str]:
    """Map each setting that no running component reads to the options that would make it act.

    The options are those that the nearest component which reads the setting still needs.
    """
    nearest: dict[str, list[str]] = {}
    for component in components:
        unmet = [need.option for need in component.needs if not need.holds(job)]
        for key in component.reads.split():
            if key not in nearest or len(unmet) < len(nearest[key]):
                nearest[key] = unmet
    return {key: " and ".join(unmet) for key, unmet in nearest.items() if unmet}


def changed(settings: Settings, keys: Iterable[str]) -> dict[str, Any]:
    """The defaults, under the preset, of those settings among `keys` that have another value."""
    plain = type(settings).build(settings.model_dump(include={"preset", "model"}))
    defaults = {key: getattr(plain, key) for key in keys if key in type(settings).model_fields}
    return {key: value for key, value in defaults.items() if getattr(settings, key) != value}


def idle_notice(key: str, remedy: str) -> str:
    return f"option {key} has no effect here: it acts with {remedy}"


def warn_of_idle(settings: Settings, idle: Mapping[str, str]) -> dict[str, Any]:
    """Name each idle setting that the user changed, and return the defaults of those."""
    defaults = changed(settings, idle)
    for key in defaults:
        warnings.warn(idle_notice(key, idle[key]), IdleWarning, stacklevel=3)
    return defaults
