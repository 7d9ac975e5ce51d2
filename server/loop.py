"""The one federated round loop. It can stop early, and resume after a kill at any moment."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message
from flwr.serverapp import Grid

from common.arrays import Floats
from common.errors import NothingSpentError
from common.storage import read_arrays, read_json, write_arrays, write_json
from server.nodes import exchange
from server.strategy import MetaStrategy

# Checkpoints may take this share of the time.
_CHECKPOINT_SHARE = 0.03
# A validation score that falls by less than this share has not gained.
_LEAST_GAIN = 0.001

Record = dict[str, Any]
Exchange = Callable[[Grid, Iterable[Message]], Iterable[Message]]


@dataclass(frozen=True)
class Validation:
    """Scores a model every so many rounds; lower is better. Without `patience` it only watches."""

    score: Callable[[Floats], float]
    every: int
    patience: int | None = None


class RoundLoop:
    def __init__(
        self, strategy: MetaStrategy, folder: Path, validation: Validation | None = None
    ) -> None:
        if validation and validation.patience and strategy.plan.budget.guaranteed:
            raise ValueError("private data must not decide when a private run stops")
        self._strategy, self._validation = strategy, validation
        self._checkpoint, self._charges = folder / "checkpoint.safetensors", folder / "charged.json"
        self.records: list[Record] = []
        """One for each round so far."""
        if self._checkpoint.exists():
            strategy.learner.state, header = read_arrays(self._checkpoint)
            self.records = header["records"]
        self._skip_lost_rounds()

    def run(
        self, grid: Grid, report: Callable[[Record], None], send: Exchange = exchange
    ) -> Floats:
        """Run the remaining rounds, and return the flat parameters to release."""
        strategy, next_checkpoint = self._strategy, 0.0
        while len(self.records) < strategy.plan.rounds and not self._stalled():
            number = len(self.records) + 1
            if self._charged:
                write_json(self._charges, {"rounds": number})
            messages = strategy.configure_train(number, ArrayRecord(), ConfigRecord(), grid)
            try:
                _, metrics = strategy.aggregate_train(number, send(grid, messages))
            except NothingSpentError:
                if self._charged:
                    write_json(self._charges, {"rounds": number - 1})
                raise
            self.records.append({"round": number, **(metrics or {})})
            self._validate(number)
            if (now := time.monotonic()) >= next_checkpoint or number == strategy.plan.rounds:
                header = {"records": self.records}
                write_arrays(self._checkpoint, strategy.learner.state, header)
                next_checkpoint = now + (time.monotonic() - now) / _CHECKPOINT_SHARE
            report(self.records[-1])
        return strategy.learner.state.get("best", strategy.learner.model())

    @property
    def _charged(self) -> bool:
        """Whether a repeated round would draw fresh noise, and so spend the budget twice."""
        return self._strategy.plan.budget.guaranteed and self._strategy.plan.seed is None

    def _skip_lost_rounds(self) -> None:
        charged = read_json(self._charges)["rounds"] if self._charges.exists() else 0
        lost = range(len(self.records) + 1, charged + 1)
        self.records += [{"round": number, "uploads": 0, "lost": True} for number in lost]

    def _scores(self) -> list[float]:
        return [record["validation_rmse"] for record in self.records if "validation_rmse" in record]

    def _validate(self, number: int) -> None:
        validation, learner = self._validation, self._strategy.learner
        if validation and (number % validation.every == 0 or number == self._strategy.plan.rounds):
            score = validation.score(learner.model())
            if validation.patience and score < min(self._scores(), default=np.inf):
                learner.state["best"] = learner.model().copy()
            self.records[-1]["validation_rmse"] = score

    def _stalled(self) -> bool:
        if not (self._validation and self._validation.patience and (scores := self._scores())):
            return False
        before, since = scores[: -self._validation.patience], scores[-self._validation.patience :]
        return bool(before) and min(since) > (1 - _LEAST_GAIN) * min(before)
