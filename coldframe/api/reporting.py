"""Reports on finished runs and sweeps."""

from pathlib import Path

from common.errors import InputError
from common.runs import RunFolder
from simulations.report.page import write_report


def report(*folders: str | Path, out: str | Path | None = None) -> Path:
    """Write report.html, figures/ and tables/ for finished runs and sweeps.

    A file that no report wrote is never overwritten.

    Args:
        *folders: The folders of the runs and sweeps.
        out: Where to write. The default is the one folder given, or `comparison` for several.

    Returns:
        The path of the page.

    Raises:
        InputError: If a folder holds no finished run, or `out` is a file or inside a `release/`.

    Example:
        >>> coldframe.report("run").name
        'report.html'
    """
    paths = list(dict.fromkeys(Path(folder).expanduser().resolve() for folder in folders))
    if not paths:
        raise InputError("a report needs the folder of a run or a sweep")
    target = Path(out or (paths[0] if len(paths) == 1 else "comparison")).expanduser().resolve()
    if target.is_file():
        raise InputError(f"--out {target} is a file, not a folder")
    for folder in (target, *target.parents):
        if (run := RunFolder(folder.parent)).release == folder and run.begun:
            raise InputError(f"--out {target}: no epsilon covers a report, so not in a release/")
    return write_report(paths, target, exports="all")
