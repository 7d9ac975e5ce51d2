"""The fields that summaries of several kinds share."""

from typing import Annotated, Any, NotRequired, TypedDict

from common.privacy.statement import Statement

StoredStatement = Annotated[dict[str, Any], Statement]
"""A privacy statement as JSON. `Statement(**stored)` gives it back."""


class Summary(TypedDict):
    """What every summary holds."""

    task: str
    """`train`, `transfer` or `sweep`."""
    # Storing adds these three.
    format_version: NotRequired[int]
    """The version of the file's format."""
    private: NotRequired[str]
    """A notice that no epsilon covers this file."""
    checksum: NotRequired[str]
    """The SHA-256 of all other fields, by which damage is found. Absent in format version 1."""


class RunSummary(Summary):
    """What the summary of every single run holds."""

    method: str
    """The model's name. A transfer run that has a source adds `-idt`."""
    rounds: int
    """The rounds of messages. It is 0 for a centralised method, and for a target with no source
    that runs as a node."""
    client_updates: int
    """The uploads over the whole run: by users in training, or by sources in transfer."""
    privacy: StoredStatement
    """The privacy statement. That of a transfer run is the weakest among its sources."""
    versions: dict[str, str]
    """The versions of Coldframe and of the main libraries that made the run."""
