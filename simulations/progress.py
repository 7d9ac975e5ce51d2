"""Progress on standard error: a bar on a terminal, a few lines anywhere else."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol

from rich import progress as bars
from rich.console import Console

from common.terminal import guard_output, guarded, verbatim
from common.text import printable


class Progress(Protocol):
    """Reports the steps done, the steps in all, a note, and the record of a federated round."""

    def __call__(
        self, done: int, total: int, note: str, record: Mapping[str, Any] | None = None, /
    ) -> None: ...


def no_progress(done: int, total: int, note: str, record: object = None) -> None:
    """Show nothing."""


def progress_lines(label: str) -> Progress:
    """Write a line for each tenth of the work."""
    shown = None

    def report(done: int, total: int, note: str, record: object = None) -> None:
        nonlocal shown
        if (tenth := (10 * done // max(total, 1), total)) != shown:
            shown = tenth
            print(f"{label} {done}/{total} {note}".rstrip(), file=guarded(sys.stderr), flush=True)

    return report


@contextmanager
def progress_bar(label: str, *, show: bool = True) -> Iterator[Progress]:
    """Show progress as a bar on a terminal or in a notebook, and as lines anywhere else."""
    console = Console(file=verbatim(sys.stderr))
    if not show or not (console.is_interactive or console.is_jupyter):
        yield progress_lines(label) if show else no_progress
        return
    bar = bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(bar_width=24),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
        bars.TimeRemainingColumn(),
        bars.TextColumn("{task.fields[note]}", markup=False),
        console=console,
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
    )
    # The bar takes over standard error, and would pass on the colours in a warning.
    with bar, guard_output():
        task = bar.add_task(label, total=None, note="starting")
        yield lambda done, total, note, record=None: bar.update(
            task, completed=done, total=total, note=printable(note)
        )
