"""Exporting a split."""

from pathlib import Path
from typing import Unpack

import pandas as pd

from coldframe.api.training import settings_and_frames
from coldframe.keywords import shows_settings
from coldframe.options import TrainOptions
from common.data.reader import Source
from common.data.tables import Dataset
from common.data.writing import write_csv
from common.errors import InputError
from simulations.exporting import split_frames
from simulations.training.designing import read_experiment
from simulations.training.preparing import TrainFolder, completed


@shows_settings
def export(
    data: Source | Dataset | None = None,
    *,
    run: str | Path | None = None,
    **options: Unpack[TrainOptions],
) -> dict[str, pd.DataFrame]:
    """Return the split that `train` makes, to score other libraries on the same ratings.

    Args:
        data: The ratings, as for `train`.
        run: A run whose split to return, in place of the settings.
        **options: Any setting of `train`. With `out`, the parts are also written there as CSV.

    Returns:
        A frame for each part of the split, by its name.

    Raises:
        InputError: If the data is no longer that of `run`, or a file in `out` exists.

    Example:
        >>> parts = coldframe.export(ratings, split="random")
        >>> len(parts["train"]) + len(parts["test"]) == len(ratings)
        True
    """
    setup = None if run is None else TrainFolder(Path(run).expanduser()).setup()
    given = {key: value for key, value in options.items() if value is not None}
    if setup:
        data, given = setup.settings.data if data is None else data, setup.as_read.given() | given
    settings, frames = settings_and_frames(data, given)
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
