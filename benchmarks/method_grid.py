"""Equal tuning for every method: one grid of settings, scored on validation ratings alone.

python -m benchmarks.method_grid [--data ml-100k] [METHOD...]
"""

import argparse
import itertools
import tempfile

import coldframe
from coldframe.api.reproducing import TUNED
from simulations.splits import DEFAULT_VALIDATION_SHARE

GRID = {"l2": (15.0, 30.0, 60.0, 120.0), "learning_rate": (0.01, 0.02)}


def validation_rmse(data: str, method: str, point: dict[str, float]) -> float:
    fixed = {"privacy": "none", "seed": 1, "validation_share": DEFAULT_VALIDATION_SHARE}
    with tempfile.TemporaryDirectory() as out:
        run = coldframe.train(data, method=method, out=out, **fixed, **point)
        return float(run.summary["validation_rmse"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=list(TUNED))
    parser.add_argument("--data", default="ml-100k")
    given = parser.parse_args()
    points = [dict(zip(GRID, values, strict=True)) for values in itertools.product(*GRID.values())]
    print("| method |", " | ".join("{l2:g}, {learning_rate:g}".format(**p) for p in points), "|")
    for method in given.methods:
        scores = [validation_rmse(given.data, method, point) for point in points]
        cells = [f"**{s:.4f}**" if s == min(scores) else f"{s:.4f}" for s in scores]
        print(f"| {method} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
