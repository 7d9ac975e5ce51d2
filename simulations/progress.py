"""Progress on standard error: a bar on a terminal, a few lines anywhere else."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from common.terminal import guard_output, guarded, verbatim
from common.text import printable

Progress = Callable[[int, int, str], None]
"""Called with the steps done, the steps in all, and a note."""


def no_progress(done: int, total: int, note: str) -> None:
    """Show nothing."""


def progress_lines(label: str) -> Progress:
    """Write a line for each tenth of the work."""
    shown = None

    def report(done: int, total: int, note: str) -> None:
        nonlocal shown
        if (tenth := (10 * done // max(total, 1), total)) != shown:
            shown = tenth
            print(f"{label} {done}/{total} {note}".rstrip(), file=guarded(sys.stderr), flush=True)

    return report


@contextmanager
def progress_bar(label: str, *, show: bool = True) -> Iterator[Progress]:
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
        yield lambda done, total, note: bar.update(
            task, completed=done, total=total, note=printable(note)
        )
