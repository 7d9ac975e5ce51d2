"""Training a rating model."""

from pathlib import Path
from typing import Any

from coldframe.api.runs import Run
from common.algorithms import algorithm_class
from common.config.train import TrainConfig
from common.data.reader import Source
from common.data.tables import Dataset
from common.models.registry import build_model
from simulations.callbacks import OnRound
from simulations.engines.run import check_engine, run_task
from simulations.training.designing import FILE_SETTINGS, IN_MEMORY, design
from simulations.training.preparing import completed, prepare
from simulations.training.table import describe_plan


def train(
    data: Source | Dataset | None = None,
    *,
    progress: bool = False,
    on_round: OnRound | None = None,
    **options: Any,
) -> Run:
    """Run one experiment. `options` are the settings; any file may be a pandas frame instead."""
    settings, frames = settings_and_frames(data, options)
    check_engine(settings)
    folder = prepare(settings, frames)
    if not (folder / "summary.json").exists():
        run_task("train", folder, completed(settings), show_progress=progress, on_round=on_round)
    return Run(folder)


def plan(data: Source | Dataset | None = None, **options: Any) -> str:
    """What `train` would do with the same arguments: noise, uploads, what trains, epsilon."""
    settings, frames = settings_and_frames(data, options)
    _, setup = design(completed(settings), frames)
    trained = algorithm_class(setup.plan.trains).describe(setup.plan, build_model(setup.settings))
    return describe_plan(setup.plan, trained, setup.statement, setup.data)


def settings_and_frames(
    data: object, options: dict[str, Any]
) -> tuple[TrainConfig, dict[str, Any]]:
    values = options | {"data": data}
    frames = {
        key: values[key]
        for key in FILE_SETTINGS
        if not isinstance(values.get(key), str | Path | None)
    }
    return TrainConfig.build(values | dict.fromkeys(frames, IN_MEMORY)), frames
