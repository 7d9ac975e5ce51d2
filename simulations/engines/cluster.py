"""The address of a user's own Ray cluster."""

import os
import re
import socket

from common.errors import InputError


def cluster_address(given: str | None = None) -> str | None:
    """Return the address given, or else RAY_ADDRESS. None stands for a private Ray."""
    address = given or os.environ.get("RAY_ADDRESS", "").strip()
    return None if address in ("", "local") else address


def check_cluster(given: str | None = None) -> None:
    """Refuse an address at which no cluster can be joined. Ray would wait minutes for it."""
    address = cluster_address(given)
    if address in (None, "auto"):
        return
    named = f"option address={address}" if given else f"RAY_ADDRESS={address}"
    parts = re.fullmatch(r"(?:ray://)?([^/\s]+):(\d+)", str(address))
    if not parts:
        dashboard = "this is a dashboard's address; " * str(address).startswith(("http:", "https:"))
        raise InputError(f"{named}: {dashboard}expected HOST:PORT, ray://HOST:PORT or auto")
    try:
        socket.create_connection((parts[1].strip("[]"), int(parts[2])), timeout=10).close()
    except (OSError, ValueError, OverflowError) as error:
        raise InputError(f"{named}: no cluster answers ({error})") from None
