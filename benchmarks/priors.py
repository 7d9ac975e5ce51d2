"""Fits the private algorithm's constants: `python -m benchmarks.priors [CONSTANT]...`.

COLDFRAME_DATA must hold ml-100k/. Only u1.base is read, and it is split again for validation.
A constant that can be measured directly is profiled too only if it is named.
docs/explanation/private-algorithm.md says how to read the tables.
"""

import argparse
from typing import Any

import numpy as np

from benchmarks.priors_direct import measured
from benchmarks.priors_profile import FITTED, Trial, profile
from benchmarks.section import header, row
from common.algorithms.empirical_bayes.priors import PRIORS

MEASURED_ON = ("ML-100K", "synthetic dense", "synthetic long tail")
UNIT = 1e-4
"""Of RMSE, in the profile's table."""


def shown(value: Any) -> str:
    return ", ".join(f"{each:g}" for each in np.atleast_1d(value))


def loss(trial: Trial) -> str:
    if not trial.losses.any():
        return "0"
    return f"{trial.mean / UNIT:+.1f} ±{trial.standard_error / UNIT:.1f}"


def verdict(half: Trial, double: Trial) -> str:
    """Name the best of the three values, and say whether it is more than two errors better."""
    best = min(half, double, key=lambda trial: trial.mean)
    if not (half.losses.any() or double.losses.any()):
        return "not tested by the suite"
    if best.mean >= 0:
        return "in use"
    clear = -best.mean > 2 * best.standard_error
    return shown(best.value) + ("" if clear else " (within noise)")


def print_measured(names: list[str], seeds: int) -> list[str]:
    """Print the constants that can be measured directly, and return the others."""
    found = [[measured(data, seed) for seed in range(seeds)] for data in MEASURED_ON]
    header("constant", "in use", *MEASURED_ON)
    for name in (name for name in names if name in found[0][0]):
        values = np.array([[each[name] for each in by_seed] for by_seed in found])
        errors = values.std(axis=1, ddof=1) / np.sqrt(seeds)
        cells = map("{:.2f} ±{:.2f}".format, values.mean(axis=1), errors)
        row(f"`{name}`", shown(getattr(PRIORS, name)), *cells)
    return [name for name in names if name not in found[0][0]]


def print_profiles(names: list[str], seeds: int) -> None:
    header("constant", "in use", "best", "halved", "doubled", "dropped", "dropped, worst case")
    for name in names:
        half, double, *dropped = profile(name, seeds)
        without = ["", ""]
        for trial in dropped:
            without = [loss(trial), f"{trial.losses.mean(axis=1).max() / UNIT:+.0f}"]
        in_use = shown(getattr(PRIORS, name))
        row(f"`{name}`", in_use, verdict(half, double), loss(half), loss(double), *without)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.priors", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="CONSTANT", help="default: every fitted one")
    parser.add_argument("--seeds", type=int, default=3, choices=range(2, 100), metavar="N")
    given = parser.parse_args(arguments)
    if unknown := [name for name in given.names if name not in FITTED]:
        parser.error(f"no fitted constant {unknown[0]!r}")
    others = print_measured(given.names or FITTED, given.seeds)
    print()
    print_profiles(given.names or others, given.seeds)


if __name__ == "__main__":
    main()
