"""Auditing a run or a feature file."""

from pathlib import Path
from typing import Any

from common.data.reader import Source
from common.data.tables import Dataset
from common.runs import RunFolder


def audit(run: str | Path, data: Source | Dataset | None = None, **files: Source) -> dict[str, Any]:
    """Bound epsilon from below and attack the run. `faults` lists what it proved wrong.

    `data`, and `test`, `items` or `social`, are needed only where the run's own have moved.
    """
    path = Path(run).expanduser()
    if path.is_file() or RunFolder(path).summary().get("task") == "transfer":
        from simulations.transfer.audit import audit_transfer

        return audit_transfer(path, data)
    from simulations.audit import audit_run

    return audit_run(path, files if data is None else {**files, "data": data})
