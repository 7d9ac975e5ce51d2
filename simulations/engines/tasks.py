"""The jobs that an engine can run, each imported on use."""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, cast

from common.config.base import EngineSettings

if TYPE_CHECKING:
    from flwr.serverapp import Grid

    from simulations.progress import Progress

TaskName = Literal["train", "transfer"]

# For each task: its module, and the module and name of its settings class.
TASKS = {
    "train": ("simulations.training", "common.config.train", "TrainConfig"),
    "transfer": ("simulations.transfer", "common.config.transfer", "TransferConfig"),
}


class Task(Protocol):
    def prepare(self, settings: Any) -> Path:
        """Check the input, and make a run folder that holds all that `serve` needs."""

    def serve(self, grid: "Grid", folder: Path, progress: "Progress") -> None:
        """Do the ServerApp's work, and leave a finished run."""

    def describe(self, folder: Path) -> str:
        """The result table of a finished run."""


def load_task(name: str) -> Task:
    return cast(Task, importlib.import_module(TASKS[name][0]))


def settings_class(name: str) -> type[EngineSettings]:
    _, module, attribute = TASKS[name]
    return cast(type[EngineSettings], getattr(importlib.import_module(module), attribute))
