"""A run's folder: `release/` is what epsilon covers; everything else is the experimenter's."""

import secrets
import shutil
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from common.errors import InputError
from common.locks import exclusive
from common.storage import read_json, write_json

PRIVATE_NOTICE = "The experimenter's view: no epsilon covers this file. Share release/ alone."
# These say where and how a run executes, and may change when it resumes.
_OPERATIONAL = {"out", "resume", "engine", "cpus_per_node", "gpus_per_node"}


@dataclass(frozen=True)
class RunFolder:
    """A run has begun once it has its settings, and is finished once it has its summary."""

    path: Path

    @classmethod
    def begin(cls, out: str | None, settings: Mapping[str, Any], *, resume: bool) -> Self:
        """Make a new folder, or with `resume` reopen one that had the same `settings`."""
        if resume and out is None:
            raise InputError("--resume needs --out, the folder of the run to continue")
        name = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
        run = cls(Path(out or f"runs/{name}").expanduser().resolve())
        kept = {key: value for key, value in settings.items() if key not in _OPERATIONAL}
        if resume and run.begun:
            run._require_same(kept)
            return run
        run._require_unused()
        run.private.mkdir(parents=True, exist_ok=True)
        with run.locked():
            run._require_unused()
            write_json(run._settings_file, {"settings": kept})
        return run

    @property
    def release(self) -> Path:
        return self.path / "release"

    @property
    def private(self) -> Path:
        return self.path / "private"

    @property
    def work(self) -> Path:
        """Prepared data, shards and checkpoints, which go when the run finishes."""
        return self.private / "work"

    @property
    def begun(self) -> bool:
        return self._settings_file.exists()

    @property
    def finished(self) -> bool:
        return (self.path / "summary.json").exists()

    def settings(self) -> dict[str, Any]:
        return dict(read_json(self._settings_file)["settings"])

    def summary(self) -> dict[str, Any]:
        if not self.finished:
            hint = "continue it with --resume" if self.begun else "it has no summary.json"
            raise InputError(f"{self.path} is not a finished run: {hint}")
        return read_json(self.path / "summary.json")

    def finish(self, summary: Mapping[str, Any]) -> None:
        marked = {"private": PRIVATE_NOTICE, **summary}
        write_json(self.path / "summary.json", marked)
        shutil.rmtree(self.work, ignore_errors=True)

    def locked(self) -> AbstractContextManager[None]:
        refusal = f"{self.path} is in use by a run that is still going"
        return exclusive(self.private / ".lock", refusal=refusal)

    @property
    def _settings_file(self) -> Path:
        return self.private / "settings.json"

    def _require_same(self, settings: Mapping[str, Any]) -> None:
        stored = self.settings()
        for key in sorted(stored.keys() | settings.keys()):
            if stored.get(key) != settings.get(key):
                raise InputError(
                    f"--resume: {self.path} began with {key}={stored.get(key, 'its default')}, "
                    f"not {settings.get(key, 'its default')}"
                )

    def _require_unused(self) -> None:
        # A kill before the settings were written leaves only hidden files in private/.
        leftovers = {self.private, *self.private.glob(".*")}
        if self.path.is_file() or any(entry not in leftovers for entry in self.path.rglob("*")):
            advice = "add --resume to continue it, or " if self.begun and not self.finished else ""
            raise InputError(f"{self.path} already exists: {advice}choose another --out")
