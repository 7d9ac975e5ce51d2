"""`predict` and `recommend` for every user, against one training pass over the same users."""

import statistics
import warnings
from functools import partial

import coldframe
from benchmarks.section import Check, Options, header, row, timed
from benchmarks.workload import Workload


def run(options: Options) -> list[Check]:
    warnings.simplefilter("ignore", UserWarning)
    data, folder = options.datasets[-1], options.scratch
    model = coldframe.train(data, privacy="none", rounds=2, split="random", out=folder / "run")
    coldframe.export(run=model.path, out=folder)
    history, workload = folder / "history.csv", Workload.of(data, "laplace", 128)
    with workload.rounds() as rounds:
        jobs = {
            "one training pass": partial(rounds.run, workload.setup.plan.rounds_per_pass),
            "predict": partial(model.predict, folder / "test.csv", history),
            "recommend": partial(model.recommend, history),
        }
        turns = [[timed(job) for job in jobs.values()] for _ in range(1 if options.quick else 3)]
    seconds = dict(zip(jobs, map(statistics.median, zip(*turns, strict=True)), strict=True))
    shares = {name: spent / seconds["one training pass"] for name, spent in seconds.items()}
    header(f"all users of {data}", "seconds", "training passes")
    for name, spent in seconds.items():
        row(name, f"{spent:.2f}", f"{shares[name]:.2f}")
    return [
        Check(f"`{name}`: under one training pass", f"{shares[name]:.2f}", shares[name] < 1)
        for name in ("predict", "recommend")
    ]
