"""Scoring a run, or an outside model's predictions, on a test file."""

from pathlib import Path
from typing import Any

from common.config.reading import ReadSettings
from common.data.reader import Source, read_ratings, require_values
from common.errors import InputError
from common.given.expected import Expected, without_seen
from common.given.predictions import given_predictions
from common.metrics import LEFT_OUT, Metrics, score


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
        return _score_predictions(predictions, test, history, ReadSettings.build(options))
    if run is None or predictions is not None:
        raise InputError("give either a run with --history, or --predictions")
    from coldframe.api.runs import Run, load

    if not isinstance(loaded := load(run), Run):
        raise InputError(
            f"{run} ranks items and predicts no ratings: its scores are in its summary"
        )
    return loaded.evaluate(test, history, **options)


def _score_predictions(
    predictions: Source, test: Source, history: Source | None, reading: ReadSettings
) -> Metrics:
    truth, left_out = read_ratings(test, reading), 0
    require_values(truth, "--test")
    if history is not None:
        seen = Expected.of_test(truth).respelled(read_ratings(history, reading), "--history")
        truth, left_out = without_seen(truth, seen, "--history")
    assert truth.values is not None
    metrics = score(truth.users, truth.values, given_predictions(predictions, truth, reading))
    return metrics | {LEFT_OUT: left_out}
