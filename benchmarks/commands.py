"""Wall seconds of every command, through the command line, the Python API and `flwr run`."""

import traceback
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import coldframe
from benchmarks.processes import command_line, flwr_run, heavy_imports
from benchmarks.section import Check, Options, header, row, timed
from benchmarks.synthetic import write_synthetic

FLOWER_TASKS = ("train", "transfer")
# A whole search would train dozens of models, and time the trainer many times over.
ONE_SHORT_FIT = {"epochs": 4, "l2": 0.032}
SHORT_SWEEP = {"seeds": 1, "reference": False}


@dataclass(frozen=True)
class Command:
    name: str
    subject: tuple[object, ...] = ()
    flags: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)

    def arguments(self) -> list[object]:
        flags = (f"--{key}={value}" for key, value in self.flags.items())
        settings = (f"--set={key}={value}" for key, value in self.settings.items())
        return [self.name, *self.subject, *flags, *settings]

    def call(self) -> None:
        if self.name in ("predict", "recommend"):
            getattr(coldframe.load(*self.subject), self.name)(**self.flags)
        else:
            getattr(coldframe, self.name)(*self.subject, **self.flags, **self.settings)


def commands(data: str, folder: Path, out: Path) -> list[Command]:
    """Each writes under `out`. Later ones read what the first interface left in `folder`."""
    run, split = folder / "run", folder / "split"
    history, test = {"history": split / "history.csv"}, split / "test.csv"
    transfer = {"target": data, "source": folder / "features", "seeds": 1, "out": out / "transfer"}
    return [
        Command("inspect", (data,)),
        Command("epsilon", (), {"privacy": "laplace", "epsilon": 8, "uploads": 4}),
        Command("train", (), {"data": data, "out": out / "run"}),
        Command("export", (), {"data": data, "out": out / "split"}),
        Command("predict", (run,), history | {"pairs": test}),
        Command("recommend", (run,), history),
        Command("evaluate", (run,), history | {"test": test}),
        Command("audit", (run,)),
        Command("report", (run,), {"out": out / "report"}),
        Command("sweep", (), {"data": data, "epsilon": "1,8", "out": out / "sweep"}, SHORT_SWEEP),
        Command("features", (), {"data": data, "out": out / "features"}, ONE_SHORT_FIT),
        Command("transfer", (), transfer, ONE_SHORT_FIT | {"weight": 0.5, "picture": False}),
    ]


def run(options: Options) -> list[Check]:
    warnings.simplefilter("ignore", UserWarning)
    write_synthetic(small := options.scratch / "small", 300, 60, 28)
    heavy = heavy_imports("--help") | heavy_imports("inspect", small / "ratings.csv")
    header("command", "data", "command line", "Python API", "`flwr run`")
    row("--help", "", f"{command_line('--help').seconds:.1f}", "", "")
    failures = 0
    for data in [str(small)] if options.quick else options.datasets:
        folder = options.scratch / f"{Path(data).name}-runs"
        ways = (commands(data, folder, folder / out) for out in ("", "api", "flower"))
        for typed, called, flower in zip(*ways, strict=True):
            calls: list[Callable[[], object]] = [
                partial(command_line, *typed.arguments()),
                called.call,
            ]
            if flower.name in FLOWER_TASKS:
                calls.append(partial(flwr_run, flower.name, flower.flags | flower.settings))
            cells = [*map(seconds_of, calls), ""][:3]
            row(typed.name, Path(data).name, *cells)
            failures += cells.count("failed")
    name = "`--help` and `inspect` on a small file import neither torch nor Ray"
    return [
        Check("every command runs", f"{failures} failed", not failures, any_size=True),
        Check(name, ", ".join(sorted(heavy)) or "neither", not heavy, any_size=True),
    ]


def seconds_of(call: Callable[[], object]) -> str:
    """One failure, such as Ray not starting on a busy machine, must not cost the whole table."""
    try:
        return f"{timed(call):.1f}"
    except Exception:
        traceback.print_exc()
        return "failed"
