"""The nodes that an operator has admitted."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import Field

from common.config.base import Settings
from common.storage import read_json, write_json

KEY_HEADER = "x-coldframe-operator"
MEMBERS_FILE = "members.json"


class Member(Settings):
    """All that the server knows of a node. A source does not give its number of users."""

    name: str = Field(pattern=r"^[a-z0-9][a-z0-9-]{0,31}$")
    public_key: str
    users: int = Field(0, ge=0, le=50_000_000)


def read_members(folder: Path) -> list[Member]:
    return [*map(Member.build, read_json(folder / MEMBERS_FILE)["members"])]


def write_members(folder: Path, members: Sequence[Member]) -> None:
    content = {"members": [member.model_dump() for member in members]}
    write_json(folder / MEMBERS_FILE, content)
