"""Runs one of Flower's own commands with no outside call and no open port, and leaves no process.

python -m simulations.engines.local_only flwr run . --stream
"""

import os
import shlex
import signal
import socket
import sys
from pathlib import Path
from urllib.request import getproxies

from simulations.engines.cluster import cluster_address
from simulations.engines.private import private_environment, private_home, python_module, supervised

CALLERS_HOME = "COLDFRAME_CALLERS_HOME"


def main(command: list[str]) -> int:
    """Run the command in a private environment, and return its exit status."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    # A download that the run asks for may need the proxy.
    direct = ",".join(filter(None, [getproxies().get("no"), "127.0.0.1,localhost"]))
    with private_home() as home:
        environment = private_environment(home, cluster_address()) | {
            "FLWR_LOCAL_SUPERLINK_HTTP_API_PORT": str(port),
            CALLERS_HOME: str(Path.home()),
            **dict.fromkeys(["no_proxy", "NO_PROXY"], direct),
        }
        environment["PATH"] = f"{_guarded_commands(home)}{os.pathsep}{environment['PATH']}"
        try:
            with supervised(command, home, environment) as process:
                return process.wait()
        except KeyboardInterrupt:
            return 128 + signal.SIGINT


def _guarded_commands(home: Path) -> Path:
    """Make a folder for PATH, from which Flower's commands start a guarded SuperLink."""
    link = python_module("simulations.engines.family_link", str(os.getpid()))
    (folder := home / "bin").mkdir()
    script = folder / "flower-superlink"
    script.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, link))} "$@"\n', encoding="utf-8")
    script.chmod(0o700)
    if not os.access(script, os.X_OK):  # Or Flower would go on to its unguarded one.
        sys.exit(f"error: programs cannot run from {home.parent}: set TMPDIR to a short path")
    return folder


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
