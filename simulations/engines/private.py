"""Processes that start Flower or Ray: closed to other accounts, and leaving nothing behind."""

import os
import secrets
import site
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

NO_OUTSIDE_CALLS = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
}


@contextmanager
def private_home() -> Iterator[Path]:
    """Yield a temporary home folder, which only its owner can enter."""
    # Ray's sockets lie under this folder, and a socket's path may have only about 100 bytes.
    short = "/tmp" if len(tempfile.gettempdir()) > 16 else None
    with tempfile.TemporaryDirectory(prefix="cf-", dir=short) as name:
        # Without this file Ray probes for cloud metadata.
        Path(name, "ray_bootstrap_config.yaml").write_text("{}")
        yield Path(name)


def private_environment(home: Path, address: str | None = None) -> dict[str, str]:
    """Return the caller's environment with a home of its own, this Coldframe, and no way out.

    Ray joins the cluster at `address`. With none it starts on 127.0.0.1, behind a fresh token.
    """
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("FLWR_")}
    defaults = {
        "PYTHONUSERBASE": site.getuserbase(),
        "XDG_CACHE_HOME": str(Path.home() / ".cache"),
    }
    private = dict.fromkeys(["HOME", "FLWR_HOME"], str(home)) | {
        "PATH": _prepend(sysconfig.get_path("scripts"), "PATH"),
        "PYTHONPATH": _prepend(str(Path(__file__).resolve().parents[2]), "PYTHONPATH"),
        "PYTHONUNBUFFERED": "1",
        "PYTHONIOENCODING": "utf-8",
        "RAY_ADDRESS": address or "local",
        "no_proxy": "*",
        "NO_PROXY": "*",
    }
    if not address:
        private |= {
            "RAY_TMPDIR": str(home),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Keeps Ray on 127.0.0.1.
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
        }
    elif os.path.exists(token := Path.home() / ".ray" / "auth_token"):  # noqa: PTH110
        defaults["RAY_AUTH_TOKEN_PATH"] = str(token)
    return defaults | inherited | private | NO_OUTSIDE_CALLS


def _prepend(entry: str, variable: str) -> str:
    return os.pathsep.join(filter(None, [entry, os.environ.get(variable)]))


@contextmanager
def supervised(
    command: Sequence[str | Path], home: Path, environment: Mapping[str, str], **options: Any
) -> Iterator["subprocess.Popen[bytes]"]:
    """Run `command`. All that it starts ends with it, with this block, or with this process.

    The process yielded has the command's streams and exit status. `options` are Popen's.
    """
    script = Path(__file__).with_name("supervisor.py")
    theirs, ours = os.pipe()
    with os.fdopen(theirs, "rb"), os.fdopen(ours, "wb", buffering=0) as lifeline:
        process = subprocess.Popen(
            [sys.executable, "-P", script, home, str(theirs), *command],
            env=environment,
            pass_fds=[theirs],
            start_new_session=True,
            **options,
        )
        try:
            yield process
        finally:
            lifeline.write(b"stop")
            process.communicate()


def python_module(name: str, *arguments: str | Path) -> list[str | Path]:
    """Return the command that runs a module, whatever files lie in the working folder."""
    return [sys.executable, "-P", "-m", name, *arguments]
