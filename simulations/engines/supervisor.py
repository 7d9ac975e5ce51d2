"""Runs one Flower app on a SuperLink of its own, then ends every process that this started.

    python supervisor.py HOME FEDERATION_CONFIG

It is a process apart so that it outlives a killed launcher, whose death it sees as the end of
standard input. Anything written there also stops it. It leaves the run's status in HOME.
"""

import ctypes
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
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


def _start_superlink(home: Path) -> psutil.Popen:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    connection = f'[superlink.own]\naddress = "127.0.0.1:{port}"\ninsecure = true\n'
    (home / "config.toml").write_text(f'[superlink]\ndefault = "own"\n{connection}')
    options = "--insecure --simulation --disable-runtime-dependency-installation --host 127.0.0.1"
    return psutil.Popen(["flower-superlink", *options.split(), "--port", str(port)])


def _listens_or_ended(superlink: psutil.Popen) -> bool:
    """Asks the process and not the port, which another launch may have taken meanwhile."""
    if superlink.poll() is not None:
        return True
    with suppress(psutil.Error):
        return any(link.status == psutil.CONN_LISTEN for link in superlink.net_connections("tcp"))
    return False


def _run(home: Path, federation: str, wait_for: Callable[[Callable[[], bool]], None]) -> str:
    """Run the app to its end, and return what Flower says of that end."""
    for _ in range(3):
        superlink = _start_superlink(home)
        wait_for(partial(_listens_or_ended, superlink))
        if superlink.poll() is None:
            break
    else:
        return "the SuperLink did not start"
    run = subprocess.Popen(["flwr", "run", "app", "--stream", "--federation-config", federation])
    wait_for(lambda: run.poll() is not None or superlink.poll() is not None)
    if superlink.poll() is not None:
        return "the SuperLink ended"
    # `flwr run` exits 0 whatever became of the run.
    listing = subprocess.run(["flwr", "ls", "--format", "json"], capture_output=True, timeout=60)
    runs = json.loads(listing.stdout).get("runs")
    return (runs[0]["status-details"] or runs[0]["status"]) if runs else "the app was refused"


def main(home: Path, federation: str) -> None:
    family, stop, orphaned = Family(), threading.Event(), threading.Event()

    def watch_launcher() -> None:
        if not os.read(sys.stdin.fileno(), 1):
            orphaned.set()
        stop.set()

    def wait_for(condition: Callable[[], bool]) -> None:
        while not condition():
            if sys.platform != "linux":
                family.living()
            if stop.wait(0.2):
                sys.exit()

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    threading.Thread(target=watch_launcher, daemon=True).start()
    try:
        status = _run(home, federation, wait_for)
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        status = str(error)
    finally:
        family.end()
        if orphaned.is_set():
            shutil.rmtree(home, ignore_errors=True)
    if not orphaned.is_set():
        (home / "status").write_text(status, encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
