"""Using a finished run, as a user's device would."""

import warnings
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from common.arrays import Texts
from common.config.reading import ReadSettings
from common.data.catalogue import positions
from common.data.reader import (
    Source,
    read_items,
    read_pairs,
    read_ratings,
    read_trust,
    require_values,
)
from common.data.tables import Ratings
from common.devices import Devices
from common.errors import InputError
from common.metrics import Metrics, score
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
        frame = read_pairs(pairs, ReadSettings.build(options))
        devices = self._devices(history, items, social, options)
        users, wanted = (frame[column].to_numpy(object) for column in ("user", "item"))
        return frame.assign(prediction=self._predict(devices, users, wanted))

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
        """Columns user, rank, item, score and title, for one user or all those in `history`."""
        if not isinstance(top, int | np.integer) or top < 1:
            raise InputError(f"option top={top!r}: expected a whole number, at least 1")
        devices = self._devices(history, items, social, options)
        users = np.array(["" if user is None else str(user)], dtype=object)
        if user is None and devices.history is not None:
            users = devices.history.user_ids
        _warn_of_strangers(users, devices.history)
        return devices.recommend(users, int(top))

    def evaluate(
        self,
        test: Source,
        history: Source | None = None,
        *,
        items: Source | None = None,
        social: Source | None = None,
        **options: Any,
    ) -> Metrics:
        """RMSE, MAE and NDCG on `test`, with counts and intervals."""
        truth = read_ratings(test, ReadSettings.build(options))
        require_values(truth, "--test")
        assert truth.values is not None
        devices = self._devices(history, items, social, options)
        users, wanted = truth.user_ids[truth.users], truth.item_ids[truth.items]
        return score(truth.users, truth.values, self._predict(devices, users, wanted))

    @cached_property
    def _release(self) -> Release:
        alone = (self.path / MODEL_FILE).exists()
        return Release.load(self.path if alone else RunFolder(self.path).release)

    def _predict(self, devices: Devices, users: Texts, items: Texts) -> Any:
        _warn_of_strangers(pd.unique(users), devices.history)
        known = self._release.catalogue.described(devices.items).ids
        _warn_of_missing(pd.unique(items), known, "items", "are not in the catalogue or --items")
        return devices.predict(users, items)

    def _devices(
        self,
        history: Source | None,
        items: Source | None,
        social: Source | None,
        options: dict[str, Any],
    ) -> Devices:
        reading = ReadSettings.build(options)
        ratings = None if history is None else read_ratings(history, reading)
        if ratings is not None:
            require_values(ratings, "--history")
            self._require_on_scale(ratings)
        table = None if items is None else read_items(items, reading)
        return Devices(
            self._release, ratings, table, None if social is None else read_trust(social, reading)
        )

    def _require_on_scale(self, history: Ratings) -> None:
        """A little past the scale may be a rating new to the model; further is another scale."""
        assert history.values is not None
        scale = self._release.scale
        if np.any(off := np.abs(scale.to_model(history.values)) > 4):
            raise InputError(
                f"--history has a rating of {history.values[off][0]:g}, but the model was trained "
                f"on a scale of {scale.low:g} to {scale.high:g}"
            )


def _warn_of_strangers(users: Texts, history: Ratings | None) -> None:
    if history is None:
        warnings.warn("no --history was given, so the results are not personal", stacklevel=4)
    else:
        _warn_of_missing(users, history.user_ids, "users", "have no history to adapt to")


def _warn_of_missing(ids: Texts, known: Texts, noun: str, problem: str) -> None:
    if len(missing := ids[positions(ids, known) < 0]):
        message = f"{len(missing):,} of {len(ids):,} {noun}, such as {missing[0]!r}, {problem}"
        warnings.warn(message, stacklevel=4)
