"""Auditing a run or a feature file."""

from pathlib import Path
from typing import Any

from common.data.reader import Source
from common.data.tables import Dataset
from common.runs import RunFolder
from simulations import audit as auditing
from simulations.report.page import write_or_warn


def audit(run: str | Path, data: Source | Dataset | None = None, **files: Source) -> dict[str, Any]:
    """Bound epsilon from below and attack the run. `faults` lists what it proved wrong.

    `data`, `test`, `items`, `social` and `roster` are needed only where the run's own have moved.
    """
    path = Path(run).expanduser()
    report = auditing.audit(path, files if data is None else {**files, "data": data})
    if RunFolder(path).finished and "mechanism" in report:
        write_or_warn(path)
    return report
