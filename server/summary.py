"""The summary of a training run, as far as it is the same for a simulation and a deployment."""

import time
from pathlib import Path
from typing import cast

from common.privacy.plan import Plan
from common.privacy.statement import Statement
from common.runs import RunFolder
from common.summary.training import RoundSummary, TrainingSummary
from common.versions import versions
from server.federation import Federated


def training_summary(
    run: RunFolder,
    method: str,
    plan: Plan,
    statement: Statement,
    federated: Federated | None,
    started: float,
) -> TrainingSummary:
    """Summarise a run that began at the monotonic time `started`.

    `federated` is None for a centralised method, which has no rounds.
    """
    curve = cast(list[RoundSummary], federated.records if federated else [])
    summary: TrainingSummary = {
        "task": "train",
        "method": Path(method).name,
        "rounds": len(curve),
        "client_updates": sum(record["uploads"] for record in curve),
        "privacy": statement.model_dump(),
        "plan": plan.model_dump(),
        "settings": run.settings(),
        "versions": versions(),
        "seconds": time.monotonic() - started,
        "curve": curve,
    }
    if federated:
        summary["rounds_lost"] = sum(record.get("lost", False) for record in curve)
        summary["trained"] = federated.trained
        summary["bytes_per_upload"] = federated.bytes_per_upload
        summary["last_shares"] = federated.last_shares.model_dump()
    return summary
