"""A finished run of `train`, as reports and sweeps read it."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from common.summary.training import TrainSummary
from simulations.report.runs import ReportedRun


@dataclass(frozen=True)
class RatingRun(ReportedRun):
    """A run that is scored by RMSE. Its `bytes_sent` are those of the mean user."""

    summary: TrainSummary
    UNFEDERATED = ", centralised"

    @property
    def validation(self) -> float | None:
        return self.summary["validation_rmse"]

    @property
    def bytes_sent(self) -> float | None:
        total = self.summary.get("bytes_per_upload", 0) * self.summary["client_updates"]
        return total / self.summary["data"]["users"] or None

    @property
    def data_key(self) -> Hashable:
        data = self.summary["data"]
        counts: Mapping[str, Any] = data["ratings"]
        return data["name"], data["split"], sum(counts.values())

    @property
    def test_set(self) -> tuple[Any, ...]:
        # The user's mean is scored alike only on the same ratings.
        plain = self.summary["references"].get("user-mean", {})
        errors = plain.get("rmse"), plain.get("mae")
        return plain.get("count"), *(round(error or 0, 6) for error in errors)

    @classmethod
    def data_facts(cls, runs: Sequence[Self]) -> str:
        data = runs[0].summary["data"]
        ratings = data["ratings"]
        return (
            f"{runs[0].data_name}: {data['users']:,} users train on {ratings['train']:,} ratings "
            f"of {data['items']:,} items; {ratings['test']:,} test ratings (split: {data['split']})"
        )

    @property
    def on_device(self) -> float | None:
        """The RMSE of on-device only, which shares nothing."""
        return self.summary["references"].get("on-device", {}).get("rmse")

    @property
    def method_and_split(self) -> tuple[Any, ...]:
        """A value that is equal for runs of one method on one split."""
        inputs = (self.settings.get(key) for key in ("items", "social"))
        paper = self.settings.get("preset") == "paper"
        return self.summary["method"], paper, *inputs, *self.test_set

    def gain_kept(self, no_noise: Mapping[Any, float]) -> float | None:
        """Return (on-device only - this run) / (on-device only - no noise), in RMSE."""
        own = self.summary["metrics"].get("rmse") if self.privacy.has_mechanism else None
        ceiling, floor = no_noise.get(self.method_and_split), self.on_device
        if own is None or ceiling is None or floor is None or floor <= ceiling:
            return None
        return (floor - own) / (floor - ceiling)


def no_noise_scores(runs: Iterable[RatingRun]) -> dict[Any, float]:
    """Return the RMSE with no noise, by `method_and_split`.

    Of several it is the lowest, which flatters no private run.
    """
    scores: dict[Any, float] = {}
    for run in runs:
        if not run.privacy.has_mechanism and (rmse := run.summary["metrics"].get("rmse")):
            scores[run.method_and_split] = min(rmse, scores.get(run.method_and_split, rmse))
    return scores
