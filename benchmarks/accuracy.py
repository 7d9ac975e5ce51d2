"""The accuracy tables of the docs: `python -m benchmarks.accuracy [TABLE]...`.

COLDFRAME_DATA must hold ml-100k/, ml-1m, ml-latest-small, filmtrust/ and
the other files that FILES names. A seed also picks the split.
"""

import os
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

import coldframe
from benchmarks.section import header, row
from benchmarks.synthetic import sparse_dataset
from common.config.reading import ReadSettings
from common.data.reader import read_dataset
from common.data.tables import Dataset

Summary = dict[str, Any]
REFERENCES = ("user-mean", "on-device", "biases")
MECHANISMS = ("laplace", "gaussian", "privunit", "response", "central")
EPSILONS = (0.1, 1, 4, 8, 30, 100)
WIDE_EPSILONS = (0.1, 1, 8, 100, 1000, 10_000)
U1, SPARSE = "ml-100k, u1", "synthetic, 200,000 items"
FILES = {
    U1: "ml-100k/u1.base",
    "Digital Music": "amazon/Digital_Music_5.csv",
    "Toys": "amazon/Toys_and_Games_5.csv.gz",
    "Jester": "jester/interactions.csv.gz",
}
ABLATIONS: dict[str, dict[str, Any]] = {
    "the default": {},
    "no attention over items": {"item_attention": False},
    "no neighbours": {"neighbours": "none"},
    "prototype neighbours": {"neighbours": "prototypes"},
    "no matching read-out": {"matching": False},
    "no adaptation": {"adaptation": "none"},
    "five gradient steps for the ridge": {"adaptation": "gradient", "second_order": False},
    "first order": {"second_order": False},
    "no item features": {"item_features": False},
    "a user table": {"user_table": True},
    "`preset=paper`": {"preset": "paper", "privacy": "paper"},
    "`preset=paper`, rate 0.01": {"preset": "paper", "privacy": "paper", "learning_rate": 0.01},
}


def _file(name: str) -> Path:
    return Path(os.environ["COLDFRAME_DATA"]) / name


@cache
def _dataset(name: str) -> Dataset:
    if name == SPARSE:
        return sparse_dataset(users=1000, listed=200_000, draws=40)
    items = _file("ml-100k/u.item") if name == U1 else None
    settings = ReadSettings.build({"scale": "-10:10"} if name == "Jester" else {})
    return read_dataset(_file(FILES[name]) if name in FILES else name, settings, items=items)


def runs(name: str, seeds: int, **options: Any) -> list[Summary]:
    if name == U1:  # Its split is given.
        options = {key: value for key, value in options.items() if not key.startswith("split")}
        options["test"] = _file("ml-100k/u1.test")
    with tempfile.TemporaryDirectory() as folder:
        return [
            coldframe.train(_dataset(name), seed=seed, out=f"{folder}/{seed}", **options).summary
            for seed in range(seeds)
        ]


def mean(summaries: list[Summary], *keys: str) -> float:
    found: list[Any] = summaries
    for key in keys:
        found = [entry[key] for entry in found]
    return float(np.mean(found))


def rmse(summaries: list[Summary]) -> str:
    """The mean and, over several seeds, their standard deviation."""
    values = [summary["metrics"]["rmse"] for summary in summaries]
    return f"{np.mean(values):.4f}" + (f" ±{np.std(values, ddof=1):.4f}" if values[1:] else "")


def references(summaries: list[Summary]) -> list[str]:
    return [f"{mean(summaries, 'references', name, 'rmse'):.4f}" for name in REFERENCES]


def budgets() -> None:
    header("data", "privacy", "epsilon", "RMSE", "gain kept", "on-device only")
    private = [("central", 8), ("central", 1), *((name, 8) for name in MECHANISMS[:-1])]
    for name, split, settings in [
        (U1, "random", private),
        ("ml-1m", "random", private),
        ("demo", "scenarios", [("laplace", 8)]),
    ]:
        best = runs(name, 3 if name == U1 else 1, split=split, privacy="none")
        alone = mean(best, "references", "on-device", "rmse")
        gain = alone - mean(best, "metrics", "rmse")
        row(name, "none", "", rmse(best), "", f"{alone:.4f}")
        for privacy, epsilon in settings:
            found = runs(name, 3, split=split, split_seed=0, privacy=privacy, epsilon=epsilon)
            kept = (alone - mean(found, "metrics", "rmse")) / gain
            row(name, privacy, str(epsilon), rmse(found), f"{kept:.0%}", f"{alone:.4f}")


def others() -> None:
    header("data", "MetaFRS", *REFERENCES)
    for name in ("filmtrust", "ml-latest-small", "Digital Music"):
        for split in ("random", "scenarios"):
            found = runs(name, 1, split=split, privacy="none")
            row(f"{name}, {split}", rmse(found), *references(found))


def scenarios(names: tuple[str, ...] = ("ml-100k", "ml-1m")) -> None:
    header("data", "scenario", "ratings", "MetaFRS", *REFERENCES)
    for name in names:
        found = runs(name, 5, privacy="none")
        for scenario in found[0]["scenarios"]:
            count = mean(found, "scenarios", scenario, "model", "count")
            scores = (mean(found, "scenarios", scenario, m, "rmse") for m in ("model", *REFERENCES))
            row(name, scenario, f"{count:,.0f}", *(f"{score:.4f}" for score in scores))


def ablation() -> None:
    header("model", "ml-100k, known items", "ml-100k, new items", "filmtrust")
    for label, options in ABLATIONS.items():
        options = {"privacy": "none"} | options
        (movies,) = runs("ml-100k", 1, split="scenarios", **options)
        scores = [entry["model"] for entry in movies["scenarios"].values()]
        pooled = (
            np.average([m["rmse"] ** 2 for m in pair], weights=[m["count"] for m in pair]) ** 0.5
            for pair in (scores[:2], scores[2:])
        )
        films = runs("filmtrust", 1, split="random", test_share=0.1, **options)
        row(label, *(f"{value:.4f}" for value in pooled), rmse(films))


def gaps(name: str, seeds: int, **options: Any) -> str:
    """RMSE less that of on-device only, as if on a range of 4: one split, seeds of the noise."""
    found, (low, high) = runs(name, seeds, split_seed=0, **options), _dataset(name).scale or (1, 5)
    alone = mean(found, "references", "on-device", "rmse")
    each = [(summary["metrics"]["rmse"] - alone) * 4 / (high - low) for summary in found]
    return f"{np.mean(each):+.4f} ±{np.std(each, ddof=1):.4f}"


def grid() -> None:
    header("data", "privacy", *(f"epsilon {epsilon}" for epsilon in EPSILONS))
    for name, seeds in (("Toys", 2), ("ml-1m", 2)):
        for privacy in MECHANISMS:
            row(name, privacy, *(gaps(name, seeds, privacy=privacy, epsilon=e) for e in EPSILONS))


def noise(names: tuple[str, ...] = ("ml-100k", "Jester", SPARSE)) -> None:
    """As `grid`, from the most noise to none."""
    header("data", "privacy", *(f"epsilon {epsilon:,}" for epsilon in WIDE_EPSILONS), "no noise")
    levels = [*({"epsilon": float(each)} for each in WIDE_EPSILONS), {"noise_multiplier": 0.0}]
    for name in names:
        seeds = 3 if name == "ml-100k" else 2
        for privacy in MECHANISMS:
            row(name, privacy, *(gaps(name, seeds, privacy=privacy, **level) for level in levels))


def audits() -> None:
    keys = ["epsilon_claimed", "epsilon_lower_bound", "rated_item_auc", "popularity_auc"]
    keys += ["rating_sign_accuracy", "membership_auc"]
    header("privacy", *(key.replace("_", " ") for key in keys), "faults")
    settings: list[dict[str, Any]] = [{"privacy": "paper"}, {"privacy": "laplace", "epsilon": 1}]
    for options in settings + [{"privacy": name, "epsilon": 8} for name in MECHANISMS]:
        with tempfile.TemporaryDirectory() as folder:
            report = coldframe.audit(coldframe.train("ml-100k", seed=0, out=folder, **options).path)
        cells = ("none" if report[key] is None else f"{report[key]:.3f}" for key in keys)
        row(", ".join(map(str, options.values())), *cells, "; ".join(report["faults"]) or "none")


TABLES: dict[str, Callable[[], None]] = {
    table.__name__: table for table in (budgets, others, scenarios, ablation, grid, noise, audits)
}

if __name__ == "__main__":
    for wanted in sys.argv[1:] or TABLES:
        TABLES[wanted]()
