"""Writing a report into a folder, where it replaces only what an earlier report wrote.

The page ends with its own checksum. Those of the figures and tables are in a hidden file.
"""

import hashlib
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from common.errors import InputError
from common.storage import read_json, replacing, write_json

PAGE = "report.html"
_WRITTEN = ".report-files.json"

# Version 1 kept no checksums, so its files are known by their form.
_FORMS = {
    ".html": rb"<!doctype html>.* \| Coldframe</title><style>.*</body></html>",
    ".csv": rb"(run|trial),.*",
    ".tex": rb"\\begin\{tabular\}\{[lr]+\}\n\\toprule\n(run|trial) & .*\\end\{tabular\}\n",
    ".pdf": rb"%PDF(?!.*/CreationDate)(?=.*Matplotlib).*/MediaBox \[ 0 0 252 .*",
    ".png": rb"\x89PNG.{12}\x00\x00\x04\x1a.*Matplotlib.*",
}
_PAIRS = ({".html"}, {".csv", ".tex"}, {".pdf", ".png"})


def write_files(out: Path, page: str, exports: Mapping[str, bytes]) -> Path:
    """Write the page, and the `exports` by their paths in `out`: all of them, or none."""
    known = _checksums(out) if exports else {}
    files = {**exports, PAGE: _sealed(page.encode())}
    if foreign := [name for name in files if not _is_free(out / name, known.get(name))]:
        more = f" (and {len(foreign) - 1} more)" * (len(foreign) > 1)
        raise InputError(
            f"{out / foreign[-1]}{more} is not as a report wrote it, and would be overwritten: "
            "move it, or choose another --out"
        )
    if exports:
        # First, and with the files now there, so that a kill below leaves each one known.
        for name, content in exports.items():
            there = [(out / name).read_bytes()] if (out / name).exists() else []
            known[name] = [_checksum(one) for one in (content, *there)]
        write_json(out / _WRITTEN, {"files": known})
    for name, content in files.items():
        with replacing(out / name) as temporary:
            temporary.write_bytes(content)
    return out / PAGE


def _checksums(out: Path) -> dict[str, list[str]]:
    return dict(read_json(out / _WRITTEN)["files"]) if (out / _WRITTEN).exists() else {}


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _sealed(page: bytes) -> bytes:
    return page + f"\n<!-- sha256 {_checksum(page)} -->\n".encode()


def _is_free(path: Path, checksums: list[str] | None) -> bool:
    """Whether there is nothing at `path`, or only what a report put there."""
    if path.is_symlink() or path.parent.is_file():
        return False
    if not path.exists():
        return True
    with suppress(OSError):
        content = path.read_bytes()
        if checksums is not None:
            return _checksum(content) in checksums
        if content == _sealed(content.rpartition(b"\n<!-- sha256 ")[0]):
            return True
        (pair,) = (pair for pair in _PAIRS if path.suffix in pair)
        return all(
            re.fullmatch(_FORMS[kind], path.with_suffix(kind).read_bytes(), re.DOTALL)
            for kind in pair
        )
    return False
