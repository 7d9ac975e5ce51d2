"""Wall time a round on Ray: our two nodes against stock Flower with a node for each user."""

import json
import statistics
import time
from functools import partial
from pathlib import Path

import numpy as np
from flwr.app import ArrayRecord, MetricRecord
from flwr.serverapp import Grid
from flwr.serverapp.strategy import FedAvg

from benchmarks.same_model import unhosted
from benchmarks.section import Check, Options, at_least, header, row, timed
from benchmarks.workload import Workload
from common.config.base import EngineSettings
from simulations.engines.bundle import CLIENT_APP
from simulations.engines.launcher import launch
from simulations.progress import Progress, no_progress

TARGET = 15
DATA, COHORT = "ml-100k", 128


def run(options: Options) -> list[Check]:
    header("engine", "nodes", "users a round", "rounds timed", "seconds a round")
    cohort = 16 if options.quick else COHORT
    plan, seconds = Workload.of(DATA, "none", cohort).setup.plan, []
    for name, nodes, rounds, app in [
        ("Coldframe", 2, 30, CLIENT_APP),
        ("stock Flower", plan.users, 3, "benchmarks.peers.stock_flower:app"),
    ]:
        job = {"stock": app != CLIENT_APP, "cohort": cohort, "rounds": rounds}
        (options.scratch / "job.json").write_text(json.dumps(job))
        launch(__name__, options.scratch, EngineSettings(nodes=nodes), no_progress, app)
        seconds.append(statistics.mean(json.loads((options.scratch / "times.json").read_text())))
        row(name, nodes, round(plan.users / plan.rounds_per_pass), rounds, f"{seconds[-1]:.3f}")
    return [at_least("a round on Ray against stock Flower", seconds[1] / seconds[0], TARGET)]


def serve(grid: Grid, folder: Path, progress: Progress) -> None:
    """The ServerApp's side. The first round, in which nodes import and load, is not timed."""
    job = json.loads((folder / "job.json").read_text())
    workload, count = Workload.of(DATA, "none", job["cohort"]), 1 + job["rounds"]
    if job["stock"]:
        times = stock_rounds(grid, workload, count)
    else:
        with workload.rounds(grid) as rounds:
            times = [timed(partial(rounds.run, 1)) for _ in range(count)]
    (folder / "times.json").write_text(json.dumps(times[1:]))


def stock_rounds(grid: Grid, workload: Workload, count: int) -> list[float]:
    plan, ends = workload.setup.plan, []
    cohort = round(plan.users / plan.rounds_per_pass)
    initial = ArrayRecord([unhosted(workload).optimiser.state["parameters"]])
    strategy = FedAvg(
        fraction_train=cohort / plan.users,
        fraction_evaluate=0.0,
        min_train_nodes=cohort,
        min_available_nodes=plan.users,
        train_metrics_aggr_fn=lambda replies, _: MetricRecord({"replies": len(replies)}),
    )
    result = strategy.start(
        grid, initial, count, evaluate_fn=lambda *_: ends.append(time.perf_counter())
    )
    if [done["replies"] for done in result.train_metrics_clientapp.values()] != [cohort] * count:
        raise RuntimeError("some of stock Flower's nodes failed")
    return [float(seconds) for seconds in np.diff(ends)]
