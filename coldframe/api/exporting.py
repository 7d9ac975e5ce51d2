"""Exporting a split."""

from pathlib import Path
from typing import Any

import pandas as pd

from coldframe.api.training import settings_and_frames
from common.data.reader import Source
from common.data.tables import Dataset
from common.data.writing import write_csv
from common.errors import InputError
from simulations.exporting import split_frames
from simulations.training.designing import read_experiment
from simulations.training.preparing import TrainFolder, completed


def export(
    data: Source | Dataset | None = None, *, run: str | Path | None = None, **options: Any
) -> dict[str, pd.DataFrame]:
    """The split that `train` makes with these settings, or that `run` made; with `out`, as CSV."""
    setup = None if run is None else TrainFolder(Path(run).expanduser()).setup()
    if setup:
        given = {key: value for key, value in options.items() if value is not None}
        data, options = (
            setup.settings.data if data is None else data,
            setup.as_read.given() | given,
        )
    settings, frames = settings_and_frames(data, options)
    experiment = read_experiment(completed(settings), frames)
    if setup and experiment.fingerprint() != setup.data["hash"]:
        raise InputError(f"the data or its split is no longer that of {run}")
    tables = split_frames(experiment)
    if settings.out:
        paths = {name: Path(settings.out).expanduser() / f"{name}.csv" for name in tables}
        if taken := [path for path in paths.values() if path.exists()]:
            raise InputError(f"{taken[0]} already exists: choose another --out")
        for name, path in paths.items():
            write_csv(tables[name], path)
    return tables
