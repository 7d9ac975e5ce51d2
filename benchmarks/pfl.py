"""Client updates per CPU second against pfl-research: one thread, whole rounds, the same users."""

import json
import math
import os
import subprocess
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.same_model import away_from_start, cohort_of, gradients, of_every_length
from benchmarks.section import (
    HOW_TO_INSTALL_PFL,
    ROOT,
    Check,
    Options,
    at_least,
    header,
    row,
    unmeasured,
)
from benchmarks.workload import Rounds, Workload
from common.arrays import Floats
from common.models.episodes import draw_sets
from common.models.gradients import RATINGS_PER_LOSS
from common.models.layout import ENCODER, ITEM_TABLE, USER_TABLE

TARGET = 10
MOST_ERROR = 1e-4
PRIVACY = ("none", "laplace", "central")
# The step, and whether sparse statistics and an in-place sum replace pfl's own.
VARIANTS = {
    "pfl": ("autograd", False),
    "compiled": ("compiled", False),
    "compiled, sparse": ("compiled", True),
    "by hand, sparse": ("by hand", True),
}
Variants = Mapping[str, tuple[str, bool]]
Ask = Callable[[dict[str, Any]], float]


def run(options: Options) -> list[Check]:
    # The default cohort is 128 on ML-100K and 251 on ML-1M.
    cases = [("ml-100k", 128), ("ml-1m", 128), ("ml-1m", 251)][: 1 if options.quick else None]
    return compare(options, "MetaFRS", cases, VARIANTS, TARGET, model="metafrs")


def compare(
    options: Options,
    name: str,
    cases: list[tuple[str, int]],
    variants: Variants,
    target: float,
    model: str,
    **settings: object,
) -> list[Check]:
    """A case is a data set and a cohort. `model` names the peer's copy."""
    if not options.pfl_python:
        return [unmeasured(f"{name} against pfl", f"needs `--pfl-python`: `{HOW_TO_INSTALL_PFL}`")]
    if options.quick:
        variants = {label: way for label, way in variants.items() if way[0] != "compiled"}
    header("data", "cohort", "privacy", "Coldframe", *variants, "against the best")
    ratios: list[float] = []
    errors: list[float] = []
    with peer(options.pfl_python) as ask:
        for data, cohort in cases:
            for privacy in PRIVACY:
                workload = Workload.of(data, privacy, cohort, seed=0, **settings)
                with workload.rounds() as rounds:
                    job = write_job(
                        workload, rounds, options.scratch / f"{model}-{len(ratios)}.npz"
                    )
                    job |= {"model": model, "privacy": privacy}
                    steps = {step for step, _ in variants.values()}
                    errors += [ask(job | {"step": step, "sparse": True}) for step in steps]
                    ours, *theirs = race(rounds, ask, job, variants, options.quick)
                ratios.append(ours / max(theirs))
                cells = (f"{rate:,.0f} ({ours / rate:.1f}x)" for rate in theirs)
                row(data, cohort, privacy, f"{ours:,.0f}", *cells, f"{ratios[-1]:.1f}")
    same = f"{name}, pfl's gradient for a user is ours: relative error under {MOST_ERROR:g}"
    return [
        at_least(f"{name} against the best pfl, worst case", min(ratios), target),
        Check(same, f"{np.max(errors):.0e}", bool(np.max(errors) < MOST_ERROR), any_size=True),
    ]


def race(
    rounds: Rounds, ask: Ask, job: dict[str, Any], variants: Variants, quick: bool
) -> list[float]:
    """Our rate and each variant's. They take turns on the same cohorts, and the first warms up."""
    plan, rates = rounds.strategy.plan, []
    count = math.ceil((100 if quick else 500) / len(plan.draw_cohort(0)))
    for _ in range(2 if quick else 4):
        cohorts = [plan.draw_cohort(rounds.done + turn).tolist() for turn in range(count)]
        turn = [rounds.updates_per_cpu_second(count)]
        for step, sparse in variants.values():
            seconds = ask(job | {"step": step, "sparse": sparse, "cohorts": cohorts})
            turn.append(sum(map(len, cohorts)) / seconds)
        rates.append(turn)
    return [float(rate) for rate in np.median(rates[1:], axis=0)]


def write_job(workload: Workload, rounds: Rounds, path: Path) -> dict[str, Any]:
    """Store the data and the parameters, and return the rest of what the peer must know."""
    settings, layout = workload.setup.settings, rounds.strategy.layout
    histories, parameters = workload.experiment.training_histories(), away_from_start(workload)
    np.savez(
        path,
        parameters=parameters,
        features=workload.experiment.trained_features,
        offsets=histories.rated.offsets,
        items=histories.rated.members.astype(np.int64),
        ratings=histories.ratings,
        **known_answers(workload, parameters),
    )
    shapes = layout.shapes.items()
    return settings.model_dump(include={"query_share", "max_history", "id_dropout"}) | {
        "file": str(path),
        "columns": layout.shapes[ITEM_TABLE][1],
        "shapes": {key: x for key, x in shapes if key not in (ITEM_TABLE, USER_TABLE, ENCODER)},
        "loss_scale": 1 / (settings.query_share * RATINGS_PER_LOSS),
        "l2": settings.l2 / (RATINGS_PER_LOSS * len(histories)),
    }


def known_answers(workload: Workload, parameters: Floats) -> dict[str, Any]:
    """Episodes of users from the shortest history to the longest, and our gradient for each."""
    histories, setup = workload.experiment.training_histories(), workload.setup
    users, count = of_every_length(histories, 8), len(workload.experiment.trained_features)
    arrays = {"gradients": gradients(cohort_of(workload, users, parameters))}
    for at, user in enumerate(users[:, None]):
        support, query = draw_sets(
            histories, user, setup.settings, count, setup.plan.public_seed, 0
        )
        arrays[f"items_{at}"] = np.concatenate([support.items, query.items], dtype=np.int64)
        arrays |= {f"known_{at}": support.ratings, f"held_out_{at}": query.ratings}
    return arrays


@contextmanager
def peer(python: str) -> Iterator[Ask]:
    own = {"PYTHONPATH": str(ROOT), "PFL_PYTORCH_DEVICE": "cpu"}
    with subprocess.Popen(
        [python, "-W", "ignore::UserWarning", "-m", "benchmarks.peers.in_pfl"],
        env=os.environ | own,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:

        def ask(job: dict[str, Any]) -> float:
            assert process.stdout
            print(json.dumps(job), file=process.stdin, flush=True)
            if not (answer := process.stdout.readline()):
                raise RuntimeError(
                    f"pfl failed under {python}. To install it: {HOW_TO_INSTALL_PFL}"
                )
            return float(answer)

        yield ask
