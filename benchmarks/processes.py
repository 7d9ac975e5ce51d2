"""Running Coldframe as its users do: through the command line, and through `flwr run`."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.section import ROOT

HEAVY = {"torch", "ray"}


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float
    gigabytes: float


def command_line(*arguments: object) -> Usage:
    command = [sys.executable, "-m", "coldframe", *map(str, arguments)]
    with tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors) as process:
            _, status, used = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        if status:
            errors.seek(0)
            raise RuntimeError(f"{' '.join(command)} failed: {errors.read()}")
    peak = used.ru_maxrss / 1e9 * (1 if sys.platform == "darwin" else 1024)
    return Usage(seconds, used.ru_utime + used.ru_stime, peak)


def heavy_imports(*arguments: object) -> set[str]:
    """Which of torch and Ray a command imports."""
    command = [sys.executable, "-X", "importtime", "-m", "coldframe", *map(str, arguments)]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return HEAVY & {line.rpartition("|")[2].strip().partition(".")[0] for line in log.splitlines()}


def flwr_run(task: str, values: dict[str, Any]) -> None:
    """`flwr run` from a cold start, on a SuperLink of its own that calls nothing outside."""
    from simulations.engines.bundle import build_app
    from simulations.engines.launcher import federation_config, private_environment
    from simulations.engines.tasks import settings_class

    settings = settings_class(task).build(values)
    # A long folder name would not leave room for Ray's sockets.
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        home, supervisor = Path(name), ROOT / "simulations/engines/supervisor.py"
        (home / "ray_bootstrap_config.yaml").write_text("{}")  # Or Ray probes for cloud metadata.
        build_app(home / "app", settings, "simulations.app:app", extra={"task": task})
        with subprocess.Popen(
            [sys.executable, "-P", supervisor, home, federation_config(settings)],
            cwd=home,
            env=private_environment(home),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process:
            log = "".join(process.stdout or ())
            process.wait()  # Closing its input first would tell it that we are gone.
    if not (Path(values["out"]) / "summary.json").exists():
        raise RuntimeError(f"flwr run left no finished run:\n{log[-3000:]}")
