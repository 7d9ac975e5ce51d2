"""Run a prepared task on the engine that the settings name."""

from pathlib import Path

import torch

from common.config.base import EngineSettings
from common.errors import InputError
from simulations.engines.local import LocalGrid
from simulations.engines.tasks import TaskName, load_task
from simulations.progress import Progress, progress_bar


def run_task(
    task: TaskName, folder: Path, settings: EngineSettings, *, show_progress: bool
) -> None:
    """Run the task's `serve` on the folder that its `prepare` made."""
    check_engine(settings)
    with progress_bar(task, show=show_progress) as progress:
        _run_in_process(task, Path(folder), settings, progress)


def check_engine(settings: EngineSettings) -> None:
    """Refuse resources that this machine lacks. Quick, so call it before making a run folder."""
    if settings.gpus_per_node and not torch.cuda.is_available():
        raise InputError(
            f"option gpus_per_node={settings.gpus_per_node:g} needs a GPU, and torch finds none"
        )


def _run_in_process(
    task: TaskName, folder: Path, settings: EngineSettings, progress: Progress
) -> None:
    resources = settings.model_dump(include={"cpus_per_node", "gpus_per_node"}, exclude_unset=True)
    threads = torch.get_num_threads()
    try:
        load_task(task).serve(LocalGrid(settings.nodes or 1, resources), folder, progress)
    finally:
        torch.set_num_threads(threads)
