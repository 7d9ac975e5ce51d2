"""From a sweep's options to its trials."""

import itertools
import json
import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from common.config.base import EngineSettings
from common.config.model import ModelSettings
from common.config.optimiser import OptimiserSettings
from common.config.parts import changed, idle_notice
from common.config.privacy import PrivacySettings
from common.config.reading import ReadSettings
from common.config.sweep import MOST_TRIALS, StudySettings
from common.config.train import DataSettings, TrainConfig
from common.config.transfer import TransferConfig
from common.data.downloads import resolve
from common.errors import InputError
from common.plugins import anchored, is_plugin_file
from common.privacy.trust import trust_class, trust_model
from common.privacy.trust.base import Unprotected
from simulations.engines.tasks import settings_class
from simulations.sweep.idle import IdleOf, by_settings

Options = dict[str, list[str]]
"""The values of each setting, as text. Several make an axis."""

VALIDATION_SHARE = 0.05
FILES = ("data", "test", "items", "social", "roster", "target")
# These say what is studied, so each value gets its own result. Any other axis is tuned.
_COMPARED = {
    *("privacy", "epsilon", "noise_multiplier", "delta", "dropout", "method", "model", "preset"),
    *("target", "source", "users_over", "items_over", "seed", "pseudo_items"),
    *DataSettings.model_fields,
}
_HOLD_COMMAS = set(ReadSettings.model_fields) - {"encoding", "scale", "implicit"}
_NEED_A_GUARANTEE = {
    *("epsilon", "delta", "adaptive_clip", "clip_quantile", "trains", "factors"),
    *("upload", "sample_size", "sample_rate"),
}
_NEED_NOISE = {"noise_multiplier", "clip", "pseudo_items"}
_TRAINING = {*PrivacySettings.model_fields, *OptimiserSettings.model_fields} - {"seed"}


@dataclass(frozen=True)
class Trial:
    """`values` are its run's settings, and `axes` its place in the grid: None where an axis
    does not apply. A `reference` is a no-noise run that the user did not list."""

    values: dict[str, Any]
    axes: dict[str, Any]
    seed: int = 0
    name: str = ""
    reference: bool = False


@dataclass(frozen=True)
class Grid:
    task: str
    trials: list[Trial]
    tuned: list[str]
    """The axes on which validation data picks a value."""
    notes: list[str]


def read_options(given: Mapping[str, Any]) -> Options:
    """A list, or text with commas, is an axis. An entry of a list is never split."""
    options = {}
    for key, value in given.items():
        if isinstance(value, str) and key not in _HOLD_COMMAS and not _is_whole(value):
            value = [part.strip() for part in value.split(",")]
        listed = value if hasattr(value, "__iter__") and not isinstance(value, str) else [value]
        options[key] = [_as_text(key, one) for one in listed]
        if not options[key] or "" in options[key]:
            raise InputError(f"option {key}={given[key]!r}: a value is missing")
    return options


def _is_whole(text: str) -> bool:
    return text.startswith("[") or os.path.exists(os.path.expanduser(text))  # noqa: PTH110, PTH111


def _as_text(key: str, value: Any) -> str:
    """Paths become absolute, since trials run in another folder."""
    if key == "source" and isinstance(value, str) and value.startswith("["):
        value = TransferConfig.build({"source": value}).sources
    if key == "source" and isinstance(value, list | tuple):
        return json.dumps([_as_text(key, one) for one in value])
    text = "" if value is None else str(value)
    if key in (*FILES, "source") and text and not re.fullmatch("demo(-source|-target)?|<.*>", text):
        if key in ("data", "target") and not _is_whole(text):
            return text  # A known name, which is read once and handed to the trials.
        return str(resolve(text).absolute())
    return anchored(text) if key in ("privacy", "method") else text


def plugin_files(options: Options) -> list[str]:
    return [
        name
        for key in ("privacy", "method")
        for name in options.get(key, [])
        if is_plugin_file(name)
    ]


def make_grid(options: Options, study: StudySettings, idle_of: IdleOf = by_settings) -> Grid:
    """An axis makes no trials where it is idle, and is refused if it is idle everywhere."""
    task = study.task or ("transfer" if {"target", "source"} & options.keys() else "train")
    seeds = _seeds(options, study)
    # One order, however the options were typed, so that a trial keeps its name.
    keys = sorted(options.keys() - {"seed"}, key=lambda k: (k != "privacy", k != "epsilon", k))
    options = {key: options[key] for key in keys}
    if (count := len(seeds) * math.prod(map(len, options.values()))) > MOST_TRIALS:
        raise InputError(f"these axes make {count:,} trials: the most is {MOST_TRIALS:,}")
    if owned := sorted(options.keys() & EngineSettings.model_fields.keys() - {"nodes"}):
        raise InputError(f"option {owned[0]}: a sweep has {owned[0].replace('node', 'trial')}")
    axes = [key for key in options if len(options[key]) > 1 or key in ("privacy", "epsilon")]
    tuned = [axis for axis in axes if axis not in _COMPARED]
    places = _places(task, options, axes, idle_of)
    if task == "train":
        places = [_with_test_data(place, bool(tuned)) for place in places]
        if study.reference:
            places += _references(places, tuned)
    trials = [_seeded(task, place, *seed) for place in places for seed in seeds]
    return Grid(task, _named(trials), tuned, _idle_notes(task, places, idle_of))


def _seeds(options: Options, study: StudySettings) -> list[tuple[int, bool]]:
    """Each repeat's number, and whether it also seeds the noise."""
    given = [PrivacySettings.build({"seed": text}).seed or 0 for text in options.get("seed", [])]
    if len(given) > 1 and study.seeds > 1:
        raise InputError("give several values of seed, or seeds, not both")
    starts = dict.fromkeys(given or [0])
    return [(start + step, bool(given)) for start in starts for step in range(study.seeds)]


def _places(task: str, options: Options, axes: list[str], idle_of: IdleOf) -> list[Trial]:
    """Every combination, once each after dropping what its mechanism lacks and its idle axes."""
    places, remedies = {}, {}
    for combination in itertools.product(*options.values()):
        values = _applicable(task, dict(zip(options, combination, strict=True)))
        typed = settings_class(task).build(values).model_dump(include=set(values))
        for key, remedy in idle_of(task, typed).items():
            if key in typed and len(options[key]) > 1:
                remedies[key] = remedy
                del typed[key]
        places[repr(typed)] = Trial(typed, {axis: typed.get(axis) for axis in axes})
    for key in options:
        if not any(key in place.values for place in places.values()):
            if key in remedies:
                raise InputError(f"{idle_notice(key, remedies[key])}, so it cannot be an axis")
            raise InputError(f"option {key} applies to none of the mechanisms or methods given")
    return list(places.values())


def _applicable(task: str, values: dict[str, str]) -> dict[str, str]:
    if "method" in values and task == "train" and _is_centralised(values["method"]):
        values = values | {"privacy": "none"}
    if "privacy" not in values:
        return values
    trust = trust_model(values["privacy"])  # Refuses an unknown name.
    dropped = {"uploads" if trust.samples_secretly else "sample_rate"}
    if isinstance(trust, Unprotected):
        dropped = _NEED_A_GUARANTEE | (set() if trust.default_noise else _NEED_NOISE)
    return {key: value for key, value in values.items() if key not in dropped}


def _is_centralised(method: str) -> bool:
    from common.models.base import Centralised
    from common.models.registry import build_model

    return isinstance(build_model(ModelSettings(method=method)), Centralised)


def _with_test_data(place: Trial, picking: bool) -> Trial:
    settings = TrainConfig.build(place.values)
    if settings.split == "none" and not settings.test:
        raise InputError("option split='none' leaves a sweep nothing to score: give --test")
    if picking and settings.validation_share == 0:
        raise InputError("option validation_share=0 leaves nothing to pick the best setting on")
    if picking and settings.validation_share is None:
        return replace(place, values=place.values | {"validation_share": VALIDATION_SHARE})
    return place


def _idle_notes(task: str, places: list[Trial], idle_of: IdleOf) -> list[str]:
    """One note for each setting that was changed and that no trial reads."""
    notes: dict[str, str] = {}
    read: set[str] = set()
    for place in places:
        idle = idle_of(task, place.values)
        read |= place.values.keys() - idle.keys()
        unread = changed(settings_class(task).build(place.values), idle)
        notes |= {key: idle_notice(key, idle[key]) for key in unread}
    return [note for key, note in notes.items() if key not in read]


def _references(places: list[Trial], tuned: list[str]) -> list[Trial]:
    """For each data set and method with no `none` trial, a run to its own best with no noise."""

    def plain(place: Trial) -> dict[str, Any]:
        dropped = {*_TRAINING, *tuned, "validation_share"}
        return {key: value for key, value in place.values.items() if key not in dropped}

    listed = [plain(place) for place in places if place.values.get("privacy") == "none"]
    wanted = {repr(values): values for values in map(plain, places) if values not in listed}
    return [
        Trial(
            values | {"privacy": "none"},
            {axis: values.get(axis) for axis in places[0].axes} | {"privacy": "none"},
            reference=True,
        )
        for values in wanted.values()
    ]


def _seeded(task: str, place: Trial, seed: int, repeatable: bool) -> Trial:
    if task == "transfer":
        # This seeds only the target's side: a private source's release is made apart.
        values = {"picture": False, **place.values, "seed": seed, "seeds": 1}
    else:
        values = {"seed" if repeatable else "split_seed": seed} | place.values
    return replace(place, values=values, seed=seed)


def _named(trials: list[Trial]) -> list[Trial]:
    named: dict[str, Trial] = {}
    for number, trial in enumerate(trials):
        parts = [
            ("" if axis == "privacy" else f"{axis}-")
            + (f"{value:g}" if isinstance(value, float) else Path(str(value)).name)
            for axis, value in trial.axes.items()
            if value is not None
        ]
        words = "_".join(parts).lower()
        name = f"{re.sub(r'[^a-z0-9_.-]', '-', words)[:120]}_seed-{trial.seed}".lstrip("_.-")
        name += f"_{number}" if name in named else ""
        named[name] = replace(trial, name=name)
    return list(named.values())


def slowest_first(trials: list[Trial]) -> list[Trial]:
    """A run with no guarantee takes many passes, and would be left running alone at the end."""
    return sorted(trials, key=lambda trial: trust_class(trial.values.get("privacy", "")).protects)
