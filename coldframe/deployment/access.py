"""Who can read a party's files: its owner, as whom its container runs, and nobody else."""

import os
from pathlib import Path

_CONTAINER_USER = 1000


def seal(folder: Path, shared: tuple[str, ...]) -> None:
    """Close a new folder to other accounts, so that a part of it stays closed when it is moved.

    `shared` names the files that are meant to be handed on.
    """
    for path in (folder, *folder.rglob("*")):
        if path.name not in shared:
            path.chmod(0o700 if path.is_dir() else 0o600)
        if os.getuid() == 0:  # The containers do not run as root.
            os.chown(path, _CONTAINER_USER, _CONTAINER_USER)


def hand_over(file: Path) -> None:
    """Close a rewritten file to all but its folder's owner, even if root wrote it."""
    file.chmod(0o600)
    if os.getuid() == 0:
        owner = file.parent.stat()
        os.chown(file, owner.st_uid, owner.st_gid)
