"""A finished run, as a report sees it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from common.privacy.statement import Statement, rounded_up
from common.runs import RunFolder
from common.storage import read_json


@dataclass(frozen=True)
class Shown:
    """`tuned` are the settings that a sweep picked among, with this run's values."""

    path: Path
    summary: dict[str, Any]
    settings: dict[str, Any]
    audit: dict[str, Any] | None = None
    tuned: dict[str, Any] = field(default_factory=dict)
    best: bool = True
    picked_by_split: bool = True

    @classmethod
    def read(cls, path: Path, **picking: Any) -> Self:
        run = RunFolder(path)
        summary, audited = run.summary(), run.private / "audit.json"
        settings = run.settings() if run.begun else summary.get("settings", {})
        audit = read_json(audited) if audited.exists() else None
        return cls(path, summary, settings, audit, **picking)

    @cached_property
    def privacy(self) -> Statement:
        return Statement(**self.summary["privacy"])

    @property
    def task(self) -> str:
        return str(self.summary["task"])

    @property
    def validation(self) -> float | None:
        score: float | None = self.summary.get("validation_rmse")
        if self.task == "transfer":
            score = self.summary["trials"][0]["arms"]["chosen"]["validation"]
        return score

    @property
    def on_device(self) -> float | None:
        score: float | None = self.summary["references"].get("on-device", {}).get("rmse")
        return score

    @property
    def bytes_sent(self) -> float | None:
        """Over the whole run: by the mean user, or in a transfer run by the sources."""
        if self.task == "transfer":
            return self.summary["bytes_sent"] or None
        total = self.summary.get("bytes_per_upload", 0) * self.summary["client_updates"]
        return total / self.summary["data"]["users"] or None

    @property
    def test_set(self) -> tuple[Any, ...]:
        """Equal for runs on one split: the user's mean is scored alike only on the same ratings."""
        if self.task == "transfer":
            return self.summary["data"]["hash"], *(one["seed"] for one in self.summary["trials"])
        plain = self.summary["references"].get("user-mean", {})
        return plain.get("count"), *(round(plain.get(key) or 0, 6) for key in ("rmse", "mae"))

    @property
    def peers(self) -> tuple[Any, ...]:
        """Equal for runs of one method on one split."""
        inputs = (self.settings.get(key) for key in ("items", "social"))
        paper = self.settings.get("preset") == "paper"
        return self.summary["method"], paper, *inputs, *self.test_set

    def gain_kept(self, no_noise: Mapping[Any, float]) -> float | None:
        """(on-device only - this run) / (on-device only - no noise), in RMSE."""
        ceiling, floor = no_noise.get(self.peers), self.on_device
        if self.privacy.mechanism == "none" or ceiling is None or floor is None or floor <= ceiling:
            return None
        return float(floor - self.summary["metrics"]["rmse"]) / (floor - ceiling)


def no_noise_scores(runs: Iterable[Shown]) -> dict[Any, float]:
    """The RMSE with no noise, by `peers`. Of several the lowest, which flatters no private run."""
    scores: dict[Any, float] = {}
    for run in runs:
        if run.privacy.mechanism == "none" and (rmse := run.summary["metrics"].get("rmse")):
            scores[run.peers] = min(rmse, scores.get(run.peers, rmse))
    return scores


def epsilon_level(run: Shown) -> float | None:
    """Calibration lands a hair under its target, so runs are grouped by three digits."""
    return None if run.privacy.epsilon is None else float(rounded_up(run.privacy.epsilon, 3))
