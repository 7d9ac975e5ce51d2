"""Run jobs in this process, on a private Ray, or on a cluster."""

import json
import os
import pickle
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from common.config.sweep import SweepSettings
from common.errors import InputError, RunError
from simulations.engines.launcher import private_environment
from simulations.sweep.trial import Job, run_job

Ended = Callable[[str, str | None, str], None]
"""Called with a trial's name, its failure if any, and where it ran."""


def run_jobs(
    jobs: Sequence[tuple[Job, str]],
    inputs: Mapping[str, Mapping[str, Any]],
    settings: SweepSettings,
    ended: Ended,
    meanwhile: Callable[[], None],
) -> None:
    """Each job comes with its key in `inputs`. `meanwhile` is called while Ray starts."""
    if settings.engine == "local":
        for job, key in jobs:
            ended(job.name, run_job(job, inputs[key]), socket.gethostname())
        return
    work = settings.model_dump() | {
        "address": cluster_address(settings),
        "cpus": settings.cpus or _own_cpus(),
        "jobs": [(job.name, pickle.dumps(job), key) for job, key in jobs],
        "inputs": {key: pickle.dumps(loaded) for key, loaded in inputs.items()},
    }
    left = len(jobs)
    with _driver(work, jobs[0][0].study.private / "ray.log") as events:
        meanwhile()
        for kind, *details in events:
            if kind != "ended":
                raise (InputError if kind == "refused" else RunError)(*details)
            ended(*details)
            left -= 1
        if left:
            raise RunError(f"Ray ended with {left} trials to go: the same command continues")


def cluster_address(settings: SweepSettings) -> str | None:
    address = settings.address or os.environ.get("RAY_ADDRESS")
    return None if address == "local" else address


def check_resources(settings: SweepSettings) -> None:
    """Ray would wait minutes for a cluster that is not there."""
    if settings.engine == "local" and settings.gpus_per_trial:
        from common.transfer.domain import require_device

        require_device("cuda")
    address = cluster_address(settings)
    if settings.engine == "ray" and address and address != "auto":
        host, _, port = address.rpartition(":")
        try:
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        except (OSError, ValueError, OverflowError) as error:
            raise InputError(f"option address={address}: no cluster answers ({error})") from None


def _own_cpus() -> int | None:
    """Ray counts a container's CPUs, but not those that `taskset` or Slurm leave."""
    allowed = len(os.sched_getaffinity(0)) if sys.platform == "linux" else None
    return None if allowed == os.cpu_count() else allowed


@contextmanager
def _driver(work: dict[str, Any], log_path: Path) -> Iterator[Iterator[Any]]:
    # Ray's sockets lie under this folder, and a socket's path may have only about 100 bytes.
    short = "/tmp" if len(tempfile.gettempdir()) > 16 else None
    with tempfile.TemporaryDirectory(prefix="cf-", dir=short) as name, log_path.open("wb") as log:
        home = Path(name)
        (home / "ray_bootstrap_config.yaml").write_text("{}")  # Or Ray probes for cloud metadata.
        with subprocess.Popen(
            [sys.executable, "-P", "-m", "simulations.sweep.driver", home],
            cwd=home,
            env=_environment(home, work["address"]),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            start_new_session=True,
        ) as driver:
            assert driver.stdin and driver.stdout  # noqa: PT018
            try:
                pickle.dump(work, driver.stdin)
                driver.stdin.flush()
                yield map(json.loads, driver.stdout)
            finally:
                with suppress(BrokenPipeError):
                    driver.stdin.close()
                driver.wait()


def _environment(home: Path, address: str | None) -> dict[str, str]:
    environment = private_environment(home)
    if not address:
        return environment | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    # To find a cluster's files and reach its machines, Ray needs these as the user has them.
    own = ("RAY_TMPDIR", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER")
    kept = {key: value for key, value in environment.items() if key not in own}
    return kept | {key: os.environ[key] for key in own if key in os.environ}
