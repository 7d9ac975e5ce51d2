"""Time and memory of the reader against a bare `pandas.read_csv`, on synthetic ratings.

    python -m benchmarks.reading [--rows N]

Each reading runs in a process of its own. The exit status is 1 if a target is missed.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from common.arrays import Ints
from common.config.reading import ReadSettings
from common.data.reader import read_ratings

MAX_TIME_RATIO = 2.0
MAX_GIGABYTES = 2.0
TARGET_ROWS = 10_000_000
REPEATS = 3
# The separator, a prefix for ids, and whether rows are shuffled and pairs repeated.
CASES = {
    "like ML-10M": (",", "", False),
    "spaces": (" ", "", False),
    "shuffled": (",", "", True),
    "text ids": (",", "ID-7F3A", False),
}
ITEMS, RATINGS_PER_USER = 10_677, 143


def write_ratings(path: Path, rows: int, separator: str, prefix: str, shuffled: bool) -> None:
    random = np.random.default_rng(0)
    users, turn = np.divmod(np.arange(rows), RATINGS_PER_USER)
    items = (users * 31 + turn * 73) % ITEMS
    if shuffled:
        users, items = random.permutation(users), random.integers(ITEMS, size=rows)

    def ids(numbers: Ints) -> Any:
        return pa.array([f"{prefix}{n + 1}" for n in range(numbers.max() + 1)]).take(numbers)

    columns = {
        "userId": ids(users),
        "movieId": ids(items),
        "rating": random.integers(1, 11, rows) / 2,
        "timestamp": random.integers(8 * 10**8, 12 * 10**8, rows),
    }
    style = pyarrow.csv.WriteOptions(delimiter=separator, quoting_style="none")
    pyarrow.csv.write_csv(pa.table(columns), path, style)


def measure(path: Path, separator: str, ours: bool) -> tuple[float, float, float]:
    """Wall and CPU seconds of one reading, and the peak gigabytes of the process."""
    wall, cpu = time.perf_counter(), time.process_time()
    if ours:
        read_ratings(path, ReadSettings())
    else:
        pd.read_csv(path, sep=separator)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    gigabytes = peak / 1e9 * (1 if sys.platform == "darwin" else 1024)
    return time.perf_counter() - wall, time.process_time() - cpu, gigabytes


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=TARGET_ROWS)
    rows = parser.parse_args().rows
    print(f"{rows:,} synthetic rows; the least of {REPEATS} readings")
    print(f"{'file':<12}{'pandas CPU s':>13}{'reader CPU s':>13}{'CPU':>7}{'wall':>7}{'GB':>6}")
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "synthetic.csv"
        for name, case in CASES.items():
            apart(write_ratings, path, rows, *case)
            trials = [
                [apart(measure, path, case[0], ours) for ours in (False, True)]
                for _ in range(REPEATS)
            ]
            bare, ours = np.min(trials, axis=0)
            wall, cpu, _ = ours / bare
            print(f"{name:<12}{bare[1]:13.2f}{ours[1]:13.2f}{cpu:6.2f}x{wall:6.2f}x{ours[2]:6.2f}")
            missed |= wall > MAX_TIME_RATIO or ours[2] > MAX_GIGABYTES
    return int(missed and rows == TARGET_ROWS)


if __name__ == "__main__":
    sys.exit(main())
