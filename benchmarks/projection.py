"""A round at 10 million users, worked out from the planner's choice and a measured update."""

from benchmarks.section import Check, Options, header, row
from benchmarks.synthetic import ITEMS, write_synthetic
from benchmarks.workload import Workload
from common.algorithms.planning import make_plan
from common.config.train import TrainConfig

POPULATION = 10_000_000
RUNS = {
    "default": {},
    "central": {"privacy": "central"},
    "trains=all": {"trains": "all"},
}


def run(options: Options) -> list[Check]:
    users = 300 if options.quick else 4000
    write_synthetic(data := options.scratch / "data", users)
    header(
        "run",
        "rounds",
        "users a round",
        "updates per CPU second, measured",
        "CPU seconds a round",
        "bytes an upload",
    )
    for name, given in RUNS.items():
        settings = TrainConfig.build(given)
        # With whole uploads, the model's size does not change the plan.
        plan = make_plan(settings, POPULATION, ITEMS, size=1, public_seed=0)
        cohort = round(POPULATION * plan.budget.sample_rate / plan.rounds_per_pass)
        acting = {"trains"} if plan.trains == "all" else {"trains", "factors"}
        same = plan.model_dump(include=acting) | {
            "upload": "sampled" if plan.sample_size else "whole",
            "sample_size": plan.sample_size or None,
            "noise_multiplier": plan.budget.noise_multiplier,
        }
        workload = Workload.of(
            str(data),
            settings.privacy,
            users,
            rounds=3,
            uploads=None if plan.budget.trust.samples_secretly else 3,
            **same,
        )
        with workload.rounds() as rounds:
            rounds.run(1)
            rate, size = rounds.updates_per_cpu_second(2), 4 * rounds.strategy.sent_size
        row(name, plan.rounds, f"{cohort:,}", f"{rate:,.0f}", f"{cohort / rate:,.0f}", f"{size:,}")
    return []
