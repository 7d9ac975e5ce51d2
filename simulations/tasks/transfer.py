"""The task `transfer`: a target domain's ranking model, helped by its sources' features."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from common.config.transfer import TransferConfig
from simulations.tasks.base import Task

if TYPE_CHECKING:
    from simulations.report.comparison import Section
    from simulations.report.ranking_runs import RankingRun
    from simulations.sweep.transfer import TransferSweep


class TransferTask(Task[TransferConfig, "RankingRun"]):
    """Runs IDT. Its epsilon covers the sources' users, and the model is the target's own."""

    name = "transfer"
    settings = TransferConfig
    module = "simulations.transfer.run"
    implied_by = frozenset({"target", "source"})
    limits_threads = False
    predicts_ratings = False
    trusted_party = "the source"
    scores_protected_users = False

    def prepare(self, settings: TransferConfig) -> Path:
        from simulations.transfer.preparing import prepare

        return prepare(settings)

    def describe(self, folder: Path) -> str:
        from simulations.transfer.table import describe

        return describe(folder)

    def audit(self, folder: Path, files: Mapping[str, Any]) -> dict[str, Any]:
        from simulations.transfer.audit import audit_transfer

        return audit_transfer(folder, files.get("data"))

    def reported(self) -> type["RankingRun"]:
        from simulations.report.ranking_runs import RankingRun

        return RankingRun

    def sections(self, runs: Sequence["RankingRun"]) -> Iterable["Section | None"]:
        from simulations.report.rankings import ranking_sections

        return ranking_sections(runs)

    def sweep(self) -> "TransferSweep":
        from simulations.sweep.transfer import TransferSweep

        return TransferSweep()
