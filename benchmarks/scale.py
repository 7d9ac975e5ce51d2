"""The default private run from a file to its report, on synthetic data of ML-10M's shape."""

import json

from benchmarks.processes import Usage, command_line
from benchmarks.reading import apart
from benchmarks.section import Check, Options, header, row
from benchmarks.synthetic import USERS, write_synthetic

MOST_MINUTES, MOST_GIGABYTES, MOST_GROWTH = 10, 3, 11
# Ten times these users is as many ratings as the reader's row limit allows.
GROWTH_USERS = 34_000


def run(options: Options) -> list[Check]:
    (used,) = measure(options, [USERS // 100 if options.quick else USERS])
    minutes, memory = used.seconds / 60, used.gigabytes
    return [
        Check(f"ML-10M's shape: under {most} {unit}", f"{figure:.2f}", figure < most)
        for figure, most, unit in [
            (minutes, MOST_MINUTES, "minutes"),
            (memory, MOST_GIGABYTES, "GB"),
        ]
    ]


def ten_times(options: Options) -> list[Check]:
    users = GROWTH_USERS // 100 if options.quick else GROWTH_USERS
    small, large = measure(options, [users, 10 * users])
    growth = {"time": large.seconds / small.seconds, "memory": large.gigabytes / small.gigabytes}
    return [
        Check(
            f"ten times the users: at most {MOST_GROWTH} times the {what}",
            f"{ratio:.1f}",
            ratio <= MOST_GROWTH,
        )
        for what, ratio in growth.items()
    ]


def measure(options: Options, sizes: list[int]) -> list[Usage]:
    header("synthetic users", "ratings", "client updates", "seconds", "CPU seconds", "peak GB")
    usages = []
    for users in sizes:
        data, out = options.scratch / f"data-{users}", options.scratch / f"run-{users}"
        # A child's peak memory starts from its parent's, so this process must stay small.
        ratings = apart(write_synthetic, data, users)
        usages.append(used := command_line("train", "--data", data, "--out", out))
        if not (out / "report.html").exists():
            raise RuntimeError("the run wrote no report")
        updates = json.loads((out / "summary.json").read_text())["client_updates"]
        costs = f"{used.seconds:.0f}", f"{used.cpu_seconds:.0f}", f"{used.gigabytes:.2f}"
        row(f"{users:,}", f"{ratings:,}", f"{updates:,}", *costs)
    return usages
