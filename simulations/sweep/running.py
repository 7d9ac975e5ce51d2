"""Run jobs in this process, on a private Ray, or on a cluster."""

import json
import os
import pickle
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from common.config.sweep import SweepSettings
from common.errors import InputError, RunError
from simulations.engines.cluster import check_cluster, cluster_address
from simulations.engines.private import private_environment, private_home, python_module, supervised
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
    """Run the jobs, each on its key in `inputs`. `meanwhile` is called while Ray starts."""
    if settings.engine == "local":
        for job, key in jobs:
            ended(job.name, run_job(job, inputs[key]), socket.gethostname())
        return
    work = settings.model_dump() | {
        "address": cluster_address(settings.address),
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


def check_resources(settings: SweepSettings) -> None:
    """Refuse a GPU or a cluster that is not there."""
    if settings.engine == "local" and settings.gpus_per_trial:
        from common.transfer.domain import require_device

        require_device("cuda")
    if settings.engine == "ray":
        check_cluster(settings.address)


def _own_cpus() -> int | None:
    """Ray counts a container's CPUs, but not those that `taskset` or Slurm leave."""
    allowed = len(os.sched_getaffinity(0)) if sys.platform == "linux" else None
    return None if allowed == os.cpu_count() else allowed


@contextmanager
def _driver(work: dict[str, Any], log_path: Path) -> Iterator[Iterator[Any]]:
    with (
        private_home() as home,
        log_path.open("wb") as log,
        supervised(
            python_module("simulations.sweep.driver"),
            home,
            private_environment(home, work["address"]),
            cwd=home,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
        ) as driver,
    ):
        assert driver.stdin and driver.stdout  # noqa: PT018
        with suppress(BrokenPipeError):  # A driver that died gives no events, which is reported.
            pickle.dump(work, driver.stdin)
            driver.stdin.flush()
        yield map(json.loads, driver.stdout)
