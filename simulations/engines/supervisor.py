"""Runs a command, then ends every process that it started.

    python supervisor.py HOME LIFELINE COMMAND...

It is a process apart so that it outlives a killed launcher, whose death it sees as the end of the
pipe with the descriptor LIFELINE; it then removes HOME. Anything written there also stops it.
"""

import ctypes
import os
import selectors
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

PR_SET_CHILD_SUBREAPER = 36


class Family:
    """This process's descendants, remembered so that an orphan is not lost."""

    def __init__(self) -> None:
        self._known: set[psutil.Process] = set()
        if sys.platform == "linux":
            # Orphans become our children. In a container nobody else may collect them.
            ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)

    def living(self) -> set[psutil.Process]:
        own = set(psutil.Process().children(recursive=True))
        for orphan in self._known - own:
            with suppress(psutil.Error):
                own.update([orphan, *orphan.children(recursive=True)])
        self._known = set(filter(_is_alive, own))
        return self._known

    def end(self) -> None:
        # Stop all first: a process killed at once could leave a child that nobody has seen.
        stopped: set[psutil.Process] = set()
        while running := self.living() - stopped:
            _each(running, psutil.Process.suspend)
            stopped |= running
        _each(stopped, psutil.Process.kill)
        deadline = time.monotonic() + 20
        while self.living() and time.monotonic() < deadline:
            time.sleep(0.02)
        while (dead := psutil.Process().children()) and time.monotonic() < deadline:
            psutil.wait_procs(dead, timeout=1)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _each(processes: set[psutil.Process], action: Callable[[psutil.Process], None]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            action(process)


def main(home: Path, lifeline: int, command: list[str]) -> int:
    """Run the command, end all that it started, and return its status, or 1 if it was stopped."""
    family, launcher = Family(), selectors.DefaultSelector()
    launcher.register(lifeline, selectors.EVENT_READ)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    try:
        process = subprocess.Popen(command)
        while process.poll() is None and not launcher.select(0.1):
            if sys.platform != "linux":
                family.living()
        return 1 if process.returncode is None else process.returncode
    except OSError as error:
        print(f"error: {command[0]}: {error.strerror}", file=sys.stderr)
        return 127
    finally:
        family.end()
        if launcher.select(0) and not os.read(lifeline, 1):
            shutil.rmtree(home, ignore_errors=True)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]))
