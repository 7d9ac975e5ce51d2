"""A finished run of `transfer`, as reports and sweeps read it."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from common.summary.transfer import TransferSummary
from simulations.report.runs import ReportedRun


@dataclass(frozen=True)
class RankingRun(ReportedRun):
    """A run that is scored by its ranks. Its `bytes_sent` are those of all its sources."""

    summary: TransferSummary
    UNFEDERATED = " alone"

    @property
    def validation(self) -> float:
        return self.summary["trials"][0]["arms"]["chosen"]["validation"]

    @property
    def bytes_sent(self) -> float | None:
        return self.summary["bytes_sent"] or None

    @property
    def data_key(self) -> Hashable:
        return self.summary["data"]["name"], self.summary["data"]["interactions"]

    @property
    def test_set(self) -> tuple[Any, ...]:
        return self.summary["data"]["hash"], *(one["seed"] for one in self.summary["trials"])

    @classmethod
    def data_facts(cls, runs: Sequence[Self]) -> str:
        data = runs[0].summary["data"]
        sources = dict.fromkeys(one["name"] for run in runs for one in run.summary["sources"])
        return (
            f"{runs[0].data_name}: {data['users']:,} users, {data['items']:,} items, "
            f"{data['interactions']:,} interactions; source: {', '.join(sources) or 'none'}"
        )
