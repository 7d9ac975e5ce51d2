"""Using a finished run, as a user's device would."""

import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from common.consent import require_allowed
from common.data.reader import Source
from common.errors import InputError
from common.given.reading import Reading
from common.given.serving import Given
from common.metrics import LEFT_OUT, Metrics, score
from common.privacy.statement import Statement
from common.release import MODEL_FILE, Release
from common.runs import RunFolder

if TYPE_CHECKING:
    from coldframe.api.transferring import TransferRun


def load(run: str | Path) -> "Run | TransferRun":
    """Open a run's folder, or a `release/` folder on its own."""
    path = Path(run).expanduser()
    if not (path / MODEL_FILE).exists() and RunFolder(path).summary().get("task") == "transfer":
        from coldframe.api.transferring import TransferRun

        return TransferRun(path)
    return Run(path)


class Run:
    """A trained rating model. Every file may be a pandas frame, and `options` are for reading."""

    def __init__(self, folder: str | Path) -> None:
        self.path = Path(folder).expanduser().resolve()

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The experimenter's view, which a release on its own lacks."""
        return RunFolder(self.path).summary()

    @property
    def metrics(self) -> Metrics:
        return dict(self.summary["metrics"])

    @property
    def privacy(self) -> Statement:
        return self._release.statement

    def describe(self) -> str:
        """The result table."""
        if self.summary.get("deployed"):
            from server.deployed import describe as describe_deployed

            return describe_deployed(self.summary)
        from simulations.training.table import describe

        return describe(self.path)

    def predict(
        self,
        pairs: Source,
        history: Source | None = None,
        *,
        items: Source | None = None,
        social: Source | None = None,
        **options: Any,
    ) -> pd.DataFrame:
        """Columns user, item and prediction, after each user has adapted to their history."""
        given = self._given(history, items, social, options)
        frame, users, wanted = given.pairs(pairs)
        return frame.assign(prediction=given.devices.predict(users, wanted))

    def recommend(
        self,
        history: Source | None = None,
        user: object = None,
        top: int = 10,
        *,
        items: Source | None = None,
        social: Source | None = None,
        **options: Any,
    ) -> pd.DataFrame:
        """Columns user, rank, item, score and title, for a user, several or all in `history`."""
        top = checked_top(top)
        given = self._given(history, items, social, options)
        return given.devices.recommend(given.users(user), top)

    def evaluate(
        self,
        test: Source,
        history: Source | None = None,
        *,
        items: Source | None = None,
        social: Source | None = None,
        **options: Any,
    ) -> Metrics:
        """RMSE, MAE and NDCG, with counts and intervals, on the pairs that `history` lacks."""
        given = self._given(history, items, social, options)
        truth, left_out = given.test(test)
        assert truth.values is not None
        users, wanted = truth.user_ids[truth.users], truth.item_ids[truth.items]
        metrics = score(truth.users, truth.values, given.devices.predict(users, wanted))
        return metrics | {LEFT_OUT: left_out}

    @cached_property
    def _release(self) -> Release:
        alone = (self.path / MODEL_FILE).exists()
        return Release.load(self.path if alone else RunFolder(self.path).release)

    def _given(
        self,
        history: Source | None,
        items: Source | None,
        social: Source | None,
        options: dict[str, Any],
    ) -> Given:
        require_allowed(self._release.settings.method)  # Before any long read.
        folder = self.path.parent if RunFolder(self.path.parent).release == self.path else self.path
        return Given(self._release, reading_of(folder, options), history, items, social)


def reading_of(folder: Path, options: dict[str, Any]) -> Reading:
    """The user's reading options, over the run's own if its private folder is there to be read."""
    run = RunFolder(folder)
    is_open = os.access(run.private, os.R_OK | os.X_OK) and run.begun
    return Reading.of(options, run.settings() if is_open else {})


def checked_top(top: object) -> int:
    if not isinstance(top, int | np.integer) or top < 1:
        raise InputError(f"option top={top!r}: expected a whole number, at least 1")
    return int(top)
