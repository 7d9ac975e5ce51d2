"""A sweep's table of results, and the pick of the best setting on validation data."""

from collections import defaultdict
from collections.abc import Mapping
from statistics import fmean
from typing import Any

import pandas as pd

from simulations.report.runs import Shown, epsilon_level, no_noise_scores
from simulations.sweep.grid import Grid, Trial
from simulations.sweep.trial import StudyFolder

Record = dict[str, Any]


def trial_records(study: StudyFolder, grid: Grid, errors: Mapping[str, str]) -> list[Record]:
    """What the sweep's summary keeps of each trial."""
    runs = _finished(study, {trial.name for trial in grid.trials})
    picked = _picked(grid, runs)
    return [
        {
            "name": trial.name,
            "axes": trial.axes,
            "seed": trial.seed,
            "split": _split(trial),
            "reference": trial.reference,
            "best": trial.name in picked,
            "error": None if trial.name in runs else errors[trial.name],
        }
        for trial in grid.trials
    ]


def _finished(study: StudyFolder, names: set[str]) -> dict[str, Shown]:
    return {n: Shown.read(study.trial(n).path) for n in sorted(names) if study.trial(n).finished}


def _split(trial: Trial) -> int:
    """The seed of the trial's split."""
    return int(trial.values.get("split_seed", trial.seed))


def _picked(grid: Grid, runs: Mapping[str, Shown]) -> set[str]:
    """At each epsilon and on each split, the trials of the setting that validates best.

    Only seeds that share a split are pooled: one split validates on ratings that another tests.
    """
    rivals: defaultdict[str, defaultdict[str, list[Trial]]] = defaultdict(lambda: defaultdict(list))
    for trial in grid.trials:
        if run := runs.get(trial.name):
            fixed = [v for key, v in trial.axes.items() if key not in grid.tuned]
            setting = [trial.axes[axis] for axis in grid.tuned]
            rivals[repr((fixed, epsilon_level(run), _split(trial)))][repr(setting)].append(trial)

    def merit(trials: list[Trial]) -> tuple[int, float]:
        # A mean over fewer seeds is not comparable, so a setting that failed somewhere loses.
        scores = [runs[trial.name].validation for trial in trials]
        known = [score for score in scores if score is not None]
        return len(known), (-1 if grid.task == "train" else 1) * fmean(known or [0])

    return {trial.name for group in rivals.values() for trial in max(group.values(), key=merit)}


def results_frame(study: StudyFolder, records: list[Record]) -> pd.DataFrame:
    """One row for each trial. It holds no time and no host, so a seeded sweep repeats it."""
    runs = _finished(study, {record["name"] for record in records if not record["error"]})
    best = [runs[record["name"]] for record in records if record["best"]]
    no_noise = no_noise_scores(best)
    rows = []
    for record in records:
        if not record["reference"]:
            run = runs.get(record["name"])
            scores = {} if run is None else _scores(run, no_noise)
            outcome = {"best": record["best"], "trial": record["name"], "error": record["error"]}
            rows.append({**record["axes"], "seed": record["seed"], **scores, **outcome})
    widest = max(rows, key=len)
    return pd.DataFrame(rows, columns=list(dict.fromkeys(k for r in (widest, *rows) for k in r)))


def _scores(run: Shown, no_noise: Mapping[Any, float]) -> dict[str, Any]:
    summary = run.summary
    spent = {"epsilon_spent": run.privacy.epsilon, "delta_spent": run.privacy.delta}
    if run.task == "transfer":
        metric, base = summary["validation_metric"], summary["arms"]["base"]
        others = {f"validation_{metric}": run.validation, f"base_{metric}": base[metric]}
        return spent | dict(summary["metrics"]) | others | {"bytes_sent": summary["bytes_sent"]}
    metrics = dict(summary["metrics"])
    scenarios = enumerate(summary["scenarios"].values(), 1)
    return {
        **spent,
        "rmse": metrics.pop("rmse", None),
        **metrics,
        **{f"scenario_{number}_rmse": scores["model"]["rmse"] for number, scores in scenarios},
        "validation_rmse": run.validation,
        "on_device_rmse": run.on_device,
        "no_noise_rmse": no_noise.get(run.peers),
        "gain_kept": run.gain_kept(no_noise),
        "bytes_per_user": run.bytes_sent,
    }
