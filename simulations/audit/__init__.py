"""Auditing whatever a path holds: a run, a feature file, a deployment or a node."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from common.runs import RunFolder
from common.storage import write_json
from simulations.audit.nodes import audit_nodes, node_folders
from simulations.tasks import task_of


def audit(path: Path, sources: Mapping[str, Any]) -> dict[str, Any]:
    """Audit a feature file, a deployment, a node, or a run, which keeps the report.

    `sources` replace the run's files.
    """
    if nodes := node_folders(path):
        return audit_nodes(nodes)
    if path.is_file():
        from simulations.transfer.audit import audit_transfer

        return audit_transfer(path, sources.get("data"))
    report = task_of(path).audit(path, sources)
    write_json(RunFolder(path).private / "audit.json", report)
    return report
