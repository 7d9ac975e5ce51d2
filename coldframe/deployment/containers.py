"""One run under Docker Compose. Its containers never outlive the process that asked for it."""

import signal
import subprocess
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import NoReturn

import psutil
import yaml

from coldframe.deployment import compose
from coldframe.deployment.settings import Profile
from common.errors import InputError, RunError

_STANDARD_ERROR = 2
_PATIENCE_SECONDS = 3


def run_containers(folder: Path, profile: Profile, gpu: bool) -> None:
    """Start the deployment's containers, wait for the operator's run, and take them down."""
    files = [compose.FILE, compose.GPU_FILE] if gpu else [compose.FILE]
    base = ["docker", "compose", *(f"--file={folder / f}" for f in files), f"--profile={profile}"]
    operator = compose.OPERATORS[profile]
    others = yaml.safe_load((folder / compose.FILE).read_bytes())["services"].keys() - {operator}
    # Without --remove-orphans, `down` leaves the container that `run` made.
    with _exiting_on_signals(), _followed_by([*base, "down", "--remove-orphans"]):
        if _call([*base, "up", "--detach", *sorted(others)], _STANDARD_ERROR):
            raise RunError("`docker compose up` failed, for the reason above")
        # The caller prints the result, with its path on this host.
        if code := _call([*base, "run", "--rm", "--no-deps", "-T", operator], subprocess.DEVNULL):
            raise (InputError if code == 2 else RunError)("the run failed, for the reason above")


def _call(command: list[str], output: int) -> int:
    """Run a command and return its exit code. If interrupted, end it and its children."""
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output)
    try:
        return process.wait()
    finally:
        if process.poll() is None:
            _end(process.pid)
            process.wait()


def _end(pid: int) -> None:
    """End `docker`, and Compose, which is its child."""
    family: list[psutil.Process] = []
    with suppress(psutil.Error):
        family = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
    for action in (psutil.Process.terminate, psutil.Process.kill):
        for member in family:
            with suppress(psutil.Error):
                action(member)
        psutil.wait_procs(family[:1], _PATIENCE_SECONDS)


@contextmanager
def _followed_by(command: list[str]) -> Iterator[None]:
    """Run a command after the block, or once this process dies, even of SIGKILL.

    A shell waits for the end of its input. It is out of reach of the terminal, and of a second
    Ctrl-C, and it holds the output back, since nobody may be left to read it.
    """
    script = 'read -r line; said=$("$@" 2>&1) || { echo "$said"; exit 1; }'
    waiting = subprocess.Popen(
        ["/bin/sh", "-c", script, "sh", *command],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    try:
        yield
    finally:
        said = waiting.communicate(b"\n")[0].decode(errors="replace").strip()
        if waiting.returncode:
            warnings.warn(f"`{' '.join(command)}` failed: {said}", stacklevel=1)


@contextmanager
def _exiting_on_signals() -> Iterator[None]:
    """Unwind on the signals that would end the process at once. Those of `nohup` stay ignored."""

    def leave(number: int, frame: FrameType | None) -> NoReturn:
        raise SystemExit(128 + number)

    fatal = [n for n in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) == signal.SIG_DFL]
    numbers = fatal if threading.current_thread() is threading.main_thread() else []
    for number in numbers:
        signal.signal(number, leave)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
