"""The tasks, by the name of their command. Importing them loads no more than their settings."""

from pathlib import Path
from typing import Any

from common.errors import InputError
from common.runs import RunFolder
from common.summary.base import Summary
from common.summary.sweep import is_sweep
from simulations.tasks.base import Task
from simulations.tasks.train import TrainTask
from simulations.tasks.transfer import TransferTask

TASKS: dict[str, Task[Any, Any]] = {
    TrainTask.name: TrainTask(),
    TransferTask.name: TransferTask(),
}
DEFAULT_TASK = TrainTask.name


def task_of(folder: Path) -> Task[Any, Any]:
    """Return the task of the finished run in a folder."""
    summary = RunFolder(folder).summary_as(Summary)
    if is_sweep(summary):
        raise InputError(f"{folder} is a sweep, not one run: its runs are in {folder / 'trials'}")
    if summary["task"] not in TASKS:
        raise InputError(f"{folder} is a run of an unknown task, {summary['task']!r}")
    return TASKS[summary["task"]]
