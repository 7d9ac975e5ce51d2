"""Sweeps over any settings of `train` or `transfer`."""

from pathlib import Path
from typing import Any

import pandas as pd

from common.config.sweep import SweepSettings
from common.data.tables import Dataset
from common.errors import InputError
from common.text import table
from common.transfer.feature_set import FeatureSet
from simulations.progress import progress_bar
from simulations.report.page import write_or_warn
from simulations.sweep.grid import Options, make_grid, read_options
from simulations.sweep.results import results_frame
from simulations.sweep.study import completed, run_study
from simulations.sweep.trial import StudyFolder

_OBJECTS = (pd.DataFrame, Dataset, FeatureSet)


def sweep(data: Any = None, *, progress: bool = False, **options: Any) -> "Study":
    """Run a grid of trials in the folder `out`. A setting that is given a list is an axis.

    Any file may be a pandas frame. A trial that fails is a warning, and a row with an `error`.
    """
    settings, axes, frames = _parts(options if data is None else options | {"data": data})
    with progress_bar("sweep", show=progress) as report:
        folder = run_study(settings, axes, frames, report)
    write_or_warn(folder, exports="headline")
    return Study(folder)


def plan_sweep(**options: Any) -> str:
    """The trials that `sweep` would run with the same arguments."""
    settings, axes, _ = _parts({"out": "."} | options)
    own, axes = completed(settings, axes)
    grid = make_grid(axes, own)
    rows = [[trial.name, "for gain kept" * trial.reference] for trial in grid.trials]
    picking = [f"Picked on validation data: {', '.join(grid.tuned)}"] * bool(grid.tuned)
    return "\n".join([table(rows), f"{len(rows):,} runs of {grid.task}", *picking, *grid.notes])


def _parts(options: dict[str, Any]) -> tuple[SweepSettings, Options, dict[str, Any]]:
    given = {key.replace("-", "_"): value for key, value in options.items() if value is not None}
    settings = SweepSettings.build(
        {key: given.pop(key, None) for key in SweepSettings.model_fields}
    )
    frames = {}
    for key, value in given.items():
        listed = list(value) if isinstance(value, list | tuple) else [value]
        if any(isinstance(one, _OBJECTS) for one in listed):
            if key != "source" and listed[0] is not value:
                raise InputError(f"option {key}: an axis takes names and paths, not frames")
            frames[key] = listed if key == "source" else value
    if frames:
        from simulations.training.designing import IN_MEMORY

        given |= dict.fromkeys(frames, IN_MEMORY)
    return settings, read_options(given), frames


class Study:
    """A finished sweep. `coldframe.load(study.path / "trials" / name)` opens one of its runs."""

    def __init__(self, folder: str | Path) -> None:
        self.path = Path(folder).expanduser().resolve()
        self.summary = StudyFolder(self.path).summary()

    def __repr__(self) -> str:
        return f"Study({str(self.path)!r})"

    @property
    def results(self) -> pd.DataFrame:
        """One row for each trial, as in results.csv."""
        return results_frame(StudyFolder(self.path), self.summary["trials"])

    @property
    def failed(self) -> dict[str, str]:
        """The cause for each trial that failed."""
        return {trial["name"]: trial["error"] for trial in self.summary["trials"] if trial["error"]}

    def describe(self) -> str:
        """The best setting at each epsilon, and what all the runs together would cost."""
        from simulations.report.page import describe_study

        return describe_study(self.path)
