"""The count of rounds that have spent users' budget, which no restart may hand back."""

import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from common.errors import DiskFullError, InputError, NothingSpentError
from common.storage import read_arrays, read_json, reserving, sync, write_json

CHECKPOINT_FILE = "checkpoint.safetensors"
_COUNT_FILE = "charged.json"
_SPARE_BYTES = 2**14
_PATIENCE_SECONDS = 600
_RETRY_SECONDS = 1.0


def charging_mark(folder: Path) -> Path:
    """The file that marks `folder` as holding charges. It lies outside, to outlast them."""
    return folder.with_name(f"{folder.name}-is-charged.json")


def has_lost_round(folder: Path) -> bool:
    """Whether more rounds may have been charged than the checkpoint in `folder` holds."""
    count, checkpoint = folder / _COUNT_FILE, folder / CHECKPOINT_FILE
    if not (count.exists() or charging_mark(folder).exists()):
        return False
    try:
        return bool(read_json(count)["rounds"] > len(read_arrays(checkpoint)[1]["records"]))
    except InputError:
        return True


class Charges:
    """Counts a run's charged rounds on disk, so that no restart can repeat one.

    The count is kept in `folder`, beside the checkpoint that stores those rounds.
    """

    def __init__(self, folder: Path) -> None:
        self._checkpoint, self._file = folder / CHECKPOINT_FILE, folder / _COUNT_FILE
        self._mark = charging_mark(folder)

    def rounds(self, *, stored: int, answered: int) -> int:
        """The rounds charged so far. Refuses a folder from which their record has gone."""
        marked = self._mark.exists()
        charged = int(read_json(self._file)["rounds"]) if self._file.exists() else 0
        if not self._file.exists() and (marked or self._checkpoint.exists() or answered):
            raise self._refusal(f"{self._file} is missing")
        if charged < max(stored, answered):
            raise self._refusal(f"{self._file} counts fewer rounds than have run")
        # Version 1 left no mark, and wrote its first checkpoint after the first round.
        if not self._checkpoint.exists() and (marked or answered > 1):
            raise self._refusal(f"{self._checkpoint} is missing")
        return charged

    def open(self, rounds: int, store: Callable[[], None]) -> None:
        """Write the count and `store` a checkpoint, after which neither may ever be missing."""
        if not self._mark.exists():
            self._write(rounds)
            store()
            sync(self._file.parent)
            write_json(self._mark, {})

    @contextmanager
    def charging(self, number: int, room: int) -> Iterator[Callable[[bytes], None]]:
        """Reserve `room` bytes, charge round `number`, and yield a function that stores it."""
        try:
            with reserving(self._checkpoint, room + _SPARE_BYTES) as write:
                self._write(number)
                yield partial(_write_patiently, write, number)
        except NothingSpentError:
            self._write(number - 1)
            raise

    def _write(self, rounds: int) -> None:
        write_json(self._file, {"rounds": rounds})
        sync(self._file.parent)

    @staticmethod
    def _refusal(cause: str) -> InputError:
        return InputError(
            f"{cause}, so this run cannot resume without the risk that a charged round spends "
            "its users' budget twice. Put the file back as it was"
        )


def _write_patiently(write: Callable[[bytes], None], number: int, content: bytes) -> None:
    """Store a round, retrying for some minutes while the disk is full.

    A file system that copies on write, such as ZFS, can lack room that it had promised.
    """
    for attempt in range(int(_PATIENCE_SECONDS / _RETRY_SECONDS)):
        try:
            return write(content)
        except DiskFullError:
            if not attempt:
                warnings.warn(
                    f"the disk is full: make room within {_PATIENCE_SECONDS // 60} minutes, or "
                    f"round {number} is lost",
                    stacklevel=2,
                )
            time.sleep(_RETRY_SECONDS)
    return write(content)
