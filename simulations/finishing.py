"""The last steps of a run, which a kill may have cut short."""

from common.runs import RunFolder
from simulations.report.files import PAGE
from simulations.report.page import write_or_warn


def wrap_up(run: RunFolder) -> None:
    """Remove a finished run's prepared data, and write its report if it has none."""
    run.summary()  # A damaged summary must not cost the files that could make it again.
    run.tidy()
    if not (run.path / PAGE).exists():
        write_or_warn(run.path)
