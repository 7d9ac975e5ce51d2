"""Bringing a summary of format version 1 up to date as it is loaded. The file is not changed."""

from pathlib import Path
from typing import Any

from common.integrity import reading
from common.privacy.statement import Statement
from common.storage import read_json


def migrated(summary: dict[str, Any], release: Path) -> dict[str, Any]:
    """Name the verdict's outcome, and withdraw a claim of release that was not proved."""
    if summary.get("task") != "train":
        return summary
    if verdict := summary.get("federation"):
        verdict["outcome"] = "helped" if verdict["helped"] else "nothing"
    if summary["privacy"]["releasable"]:
        proved = _as_proved(Statement(**summary["privacy"]), release, summary["data"]["users"])
        summary["privacy"].update(
            releasable=proved.releasable, unreleasable_because=[*proved.unreleasable_because]
        )
    return summary


def _as_proved(statement: Statement, release: Path, users: int) -> Statement:
    # Imported here, since they bring in the reader of data, which a report seldom needs.
    from common.data.features import FeatureEncoder
    from common.privacy.version_1 import as_proved

    encoder = FeatureEncoder()
    if (catalogue := release / "catalogue.json").exists():  # The release may have been moved out.
        with reading(catalogue):
            encoder = FeatureEncoder(**read_json(catalogue)["encoder"])
    return as_proved(statement, encoder, users)
