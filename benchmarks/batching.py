"""Batches of users against the same code run one user at a time."""

import statistics
from contextlib import AbstractContextManager
from dataclasses import replace
from unittest import mock

import numpy as np

from benchmarks.same_model import away_from_start, cohort_of, gradients, of_every_length
from benchmarks.section import Check, Options, at_least, header, row
from benchmarks.workload import Rounds, Workload
from common.autodiff.lists import CPU_PACKING

TARGET = 3
MOST_DIFFERENCE = 1e-5


def run(options: Options) -> list[Check]:
    header("data", "batched", "one at a time", "ratio", "largest difference in a gradient")
    ratios, differences = [], []
    for data in options.datasets:
        workload = Workload.of(data, "laplace", 128, seed=0)
        differences.append(difference(workload))
        with workload.rounds() as together, workload.rounds() as apart:
            turns = [rates(together, apart) for _ in range(2 if options.quick else 6)][1:]
        batched, alone = map(statistics.median, zip(*turns, strict=True))
        ratios.append(batched / alone)
        row(data, f"{batched:,.0f}", f"{alone:,.0f}", f"{ratios[-1]:.1f}", f"{differences[-1]:.0e}")
    worst, equal = np.max(differences), f"per-user gradients equal to {MOST_DIFFERENCE:g}"
    return [
        at_least("batched against one user at a time", min(ratios), TARGET),
        Check(equal, f"{worst:.0e}", bool(worst <= MOST_DIFFERENCE), any_size=True),
    ]


def one_at_a_time() -> AbstractContextManager[object]:
    return mock.patch("common.models.snapshot.CPU_PACKING", replace(CPU_PACKING, batch=0))


def rates(together: Rounds, apart: Rounds) -> tuple[float, float]:
    batched = together.updates_per_cpu_second(2)
    with one_at_a_time():
        return batched, apart.updates_per_cpu_second(2)


def difference(workload: Workload) -> float:
    users = of_every_length(workload.experiment.training_histories(), 64)
    parameters = away_from_start(workload)
    batched = gradients(cohort_of(workload, users, parameters))
    with one_at_a_time():
        cohort = cohort_of(workload, users, parameters)
        if len(list(cohort.updates())) != len(users):
            raise RuntimeError("users were batched all the same")
        return float(np.abs(batched - gradients(cohort)).max())
