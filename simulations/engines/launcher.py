"""`--engine ray`: Flower's simulation on Ray, started privately and leaving nothing behind."""

import json
import os
import re
import site
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

from common.config.base import EngineSettings
from common.errors import InputError, RunError
from common.runs import RunFolder
from common.storage import write_text
from simulations.engines.bundle import CLIENT_APP, build_app
from simulations.progress import Progress

DEFAULT_NODES = 2
NO_OUTSIDE_CALLS = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
}


def launch(
    module: str,
    folder: Path,
    settings: EngineSettings,
    progress: Progress,
    client_app: str = CLIENT_APP,
) -> None:
    """Run `serve` of the task in `module`. On failure the log stays in the run folder."""
    # Ray's sockets lie under this folder, and a socket's path may have only about 100 bytes.
    short = "/tmp" if len(tempfile.gettempdir()) > 16 and os.name == "posix" else None
    with tempfile.TemporaryDirectory(prefix="cf-", dir=short) as name:
        home = Path(name)
        events = home / "events.jsonl"
        events.touch()
        (home / "ray_bootstrap_config.yaml").write_text("{}")  # Or Ray probes for cloud metadata.
        resources = EngineSettings(
            engine="ray", cpus_per_node=settings.cpus_per_node, gpus_per_node=settings.gpus_per_node
        )
        job = {"module": module, "folder": str(folder.resolve()), "events": str(events)}
        server_app = "simulations.engines.launched:app"
        build_app(home / "app", resources, server_app, extra=job, client_app=client_app)
        with _supervisor(home, settings) as supervisor:
            outcome = _follow(events, supervisor, progress)
        if outcome != ["finished"]:
            _raise_cause(outcome, home, RunFolder(folder).private / "engine.log", settings)


@contextmanager
def _supervisor(home: Path, settings: EngineSettings) -> Iterator["subprocess.Popen[bytes]"]:
    script = Path(__file__).with_name("supervisor.py")
    with (home / "log").open("ab") as log:
        process = subprocess.Popen(
            [sys.executable, "-P", script, home, federation_config(settings)],
            # Ray puts the working folder on its workers' path, where a client.py would hide ours.
            cwd=home,
            env=private_environment(home),
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        process.communicate(b"stop")


def federation_config(settings: EngineSettings) -> str:
    nodes = settings.nodes or DEFAULT_NODES
    config = {
        "num-supernodes": nodes,
        "client-resources-num-cpus": settings.cpus_per_node,
        "client-resources-num-gpus": settings.gpus_per_node,
    }
    cpus = nodes * settings.cpus_per_node
    if cpus < (os.cpu_count() or 1) and not os.environ.get("RAY_ADDRESS"):
        config["init-args-num-cpus"] = cpus  # Flower fills every CPU with actors, needed or not.
    return " ".join(f"{key}={value}" for key, value in config.items())


def private_environment(home: Path) -> dict[str, str]:
    """The caller's environment with a home of its own, this Coldframe, and no way out."""
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("FLWR_")}
    defaults = {
        "PYTHONUSERBASE": site.getuserbase(),
        "XDG_CACHE_HOME": str(Path.home() / ".cache"),
    }
    private = dict.fromkeys(["HOME", "FLWR_HOME", "RAY_TMPDIR"], str(home)) | {
        "PATH": _prepend(sysconfig.get_path("scripts"), "PATH"),
        "PYTHONPATH": _prepend(str(Path(__file__).resolve().parents[2]), "PYTHONPATH"),
        "PYTHONUNBUFFERED": "1",
        "PYTHONIOENCODING": "utf-8",
        "no_proxy": "*",
        "NO_PROXY": "*",
    }
    if not inherited.get("RAY_ADDRESS"):
        private["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # Keeps Ray on 127.0.0.1.
    return defaults | inherited | private | NO_OUTSIDE_CALLS


def _prepend(entry: str, variable: str) -> str:
    return os.pathsep.join(filter(None, [entry, os.environ.get(variable)]))


def _follow(events: Path, supervisor: "subprocess.Popen[bytes]", progress: Progress) -> list[Any]:
    """Pass progress on until the ServerApp's last event, which is empty if there was none."""
    with events.open(encoding="utf-8") as stream:
        unread = ""
        while True:
            ended = supervisor.poll() is not None
            *lines, unread = (unread + stream.read()).split("\n")
            for kind, *details in map(json.loads, lines):
                if kind != "progress":
                    return [kind, *details]
                progress(*details)
            if ended:
                return []
            time.sleep(0.1)


def _raise_cause(outcome: list[Any], home: Path, kept: Path, settings: EngineSettings) -> NoReturn:
    log = (home / "log").read_text(encoding="utf-8", errors="replace")
    log = re.sub(r"(?m)^.*\[uvicorn\.access\].*\n|\x1b\[\d+m", "", log)
    match outcome:
        case ["refused", cause]:
            raise InputError(cause)
        case _ if "ActorPool is empty" in log:
            raise InputError(
                f"Ray has no room for a node with cpus_per_node={settings.cpus_per_node} and "
                f"gpus_per_node={settings.gpus_per_node:g}: it finds too few CPUs or GPUs"
            )
        case ["failed", reason, trace]:
            cause, log = f"the ServerApp failed: {reason}", log + trace
        case _:
            cause = f"Flower's simulation ended early: {_flower_cause(home, log)}"
    with suppress(OSError):
        write_text(kept, log)
        cause += f" (log: {kept})"
    raise RunError(cause)


def _flower_cause(home: Path, log: str) -> str:
    # When Ray itself fails, the run's status says only that there was an error.
    if logged := re.search(r"An exception occur+ed ?!! (.+)", log):
        return logged[1]
    status = home / "status"
    return status.read_text(encoding="utf-8") if status.exists() else "its processes were killed"
