"""Scoring a run, or an outside model's predictions, on a test file."""

from pathlib import Path
from typing import Any

import pandas as pd

from common.config.reading import ReadSettings
from common.data.reader import Source, read_predictions, read_ratings, require_values
from common.errors import InputError
from common.metrics import Metrics, score


def evaluate(
    run: str | Path | None = None,
    *,
    test: Source,
    history: Source | None = None,
    predictions: Source | None = None,
    **options: Any,
) -> Metrics:
    """RMSE, MAE and NDCG with counts and intervals, of `run` or else of `predictions`."""
    if predictions is not None and run is None:
        return _score_predictions(predictions, test, ReadSettings.build(options))
    if run is None or predictions is not None:
        raise InputError("give either a run with --history, or --predictions")
    from coldframe.api.runs import Run, load

    if not isinstance(loaded := load(run), Run):
        raise InputError(
            f"{run} ranks items and predicts no ratings: its scores are in its summary"
        )
    return loaded.evaluate(test, history, **options)


def _score_predictions(predictions: Source, test: Source, reading: ReadSettings) -> Metrics:
    truth = read_ratings(test, reading)
    require_values(truth, "--test")
    assert truth.values is not None
    given = read_predictions(predictions, reading).drop_duplicates()
    if len(clashing := given[given.duplicated(["user", "item"])]):
        user, item, _ = clashing.iloc[0]
        raise InputError(f"--predictions has two values for user {user!r} and item {item!r}")
    pairs = {"user": truth.user_ids[truth.users], "item": truth.item_ids[truth.items]}
    joined = pd.DataFrame(pairs, dtype="str").merge(given, how="left", on=["user", "item"])
    if len(missing := joined[joined["prediction"].isna()]):
        user, item, _ = missing.iloc[0]
        raise InputError(
            f"--predictions lacks {len(missing):,} of the test's pairs, such as user {user!r} and "
            f"item {item!r}"
        )
    return score(truth.users, truth.values, joined["prediction"].to_numpy())
