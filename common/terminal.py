"""Standard output and error that escape control characters, and survive a closed pipe."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO, cast

# Control characters, direction overrides, and the bytes of a file name that are not text. A
# download's progress bar starts each write with a carriage return.
_UNSAFE = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]|(?<!\A)\r"
)


class _Guarded:
    """The stream that `guarded` returns."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)

    def write(self, text: str) -> int:
        with self._ignoring_broken_pipe():
            self.stream.write(_UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text))
        return len(text)

    def flush(self) -> None:
        with self._ignoring_broken_pipe():
            self.stream.flush()

    @contextmanager
    def _ignoring_broken_pipe(self) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:
            # What is still buffered would raise again, at the latest when Python exits.
            with Path(os.devnull).open("w") as nowhere:
                os.dup2(nowhere.fileno(), self.stream.fileno())


def guarded(stream: TextIO) -> TextIO:
    """A stream that spells escape codes out, and drops its output once a pipe has closed."""
    return stream if stream is None else cast(TextIO, _Guarded(verbatim(stream)))


def verbatim(stream: TextIO) -> TextIO:
    """The stream without its guard, for data that is piped and for our own escape codes."""
    return stream.stream if isinstance(stream, _Guarded) else stream


@contextmanager
def guard_output() -> Iterator[None]:
    """Guard standard output and standard error, whatever writes to them."""
    before = sys.stdout, sys.stderr
    sys.stdout, sys.stderr = streams = guarded(sys.stdout), guarded(sys.stderr)
    try:
        yield
    finally:
        sys.stdout, sys.stderr = before
        for stream in filter(None, streams):
            stream.flush()
