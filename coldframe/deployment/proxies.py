"""Keeping a deployment's calls on its own host away from a proxy that the environment names."""

import ipaddress
import os
from urllib.request import getproxies

from coldframe.deployment.compose import LINKS


def bypass_proxy(superlink: str) -> None:
    """Set `no_proxy` so that only a SuperLink on another host is reached through the proxy."""
    listed = [host.strip() for host in getproxies().get("no", "").split(",") if host.strip()]
    direct = "*" in listed or _is_local(superlink.rpartition(":")[0].strip("[]"))
    hosts = "*" if direct else ",".join([*listed, "127.0.0.1", "localhost"])
    os.environ.update(no_proxy=hosts, NO_PROXY=hosts)


def _is_local(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.lower() in ("localhost", *LINKS.values())
    return address.is_loopback or address.is_unspecified
