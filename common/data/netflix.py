"""The Netflix Prize's files: ratings in groups under their item, and a list of titles."""

import re
from collections.abc import Iterable, Iterator

import pandas as pd

from common.config.reading import ReadSettings
from common.data.columns import Kind, roles_by_name
from common.data.fields import TEXT, Splitter
from common.data.files import Block, File, read_blocks
from common.data.layouts import NETFLIX_TITLE, Layout
from common.data.sheet import Heading, Sheet
from common.data.unnamed import are_titles, is_time
from common.errors import InputError

_GROUP = re.compile(rb"^ *(\d+):[ ,]*\n", re.MULTILINE)


def has_groups(lines: list[str]) -> bool:
    """Whether a file starts with a line such as "7:"."""
    first = next((line for line in lines if line.strip()), "")
    return _GROUP.match(f"{first}\n".encode()) is not None


def read_groups(
    file: File, encoding: str, lines: list[str], kind: Kind, options: ReadSettings
) -> Sheet:
    """Lines of user, rating and date, where the rating or the date may be left out."""
    rows = (line.split(",") for line in lines if line.strip() and not has_groups([line]))
    first = next(rows, None)
    if first is None:
        raise InputError(f"{file} lists items but no users")
    is_dated = len(first) == 2 and is_time(first[1])
    names = ["item", "user", *(["time"] if is_dated else ["rating", "time"][: len(first) - 1])]
    roles = roles_by_name(str(file), names, kind, options.without_names())
    heading = Heading(names, roles, written=False, scale=(1, 5) if len(names) == 4 else None)
    blocks = _with_items(read_blocks(file, encoding))
    types = dict.fromkeys(heading.wanted(kind), TEXT)
    cells = Splitter(str(file), ",", Layout(quoted=False)).split(blocks, len(names), types)
    return Sheet(str(file), "Netflix: lines grouped under their item", heading, cells)


def _with_items(blocks: Iterable[Block]) -> Iterator[Block]:
    """Each group's lines, with its item in front of each."""
    item = b""
    for block in blocks:
        line = block.lines.start - 1
        parts = [item, *_GROUP.split(block.text)]
        for item, text in zip(parts[::2], parts[1::2], strict=True):
            lines = range(line + 1, line + 1 + text.count(b"\n"))
            if text.strip():
                prefixed = (b"\n" + text[:-1]).replace(b"\n", b"\n%s," % item) + b"\n"
                yield Block(prefixed.replace(b"\n%s,\n" % item, b"\n\n")[1:], lines)
            line = lines.stop


def are_title_lines(lines: list[str]) -> bool:
    """Whether lines hold an id, a year and a title whose commas are not quoted."""
    filled = [line for line in lines if line.strip()]
    if not all(NETFLIX_TITLE.match(line) for line in filled):
        return False
    titles = [line.split(",", 2)[2] for line in filled]
    is_quoted = any(re.fullmatch(r'".*,.*"', title) for title in titles)
    return not is_quoted and any("," not in title for title in titles) and are_titles(titles)


def read_titles(file: File, encoding: str) -> Sheet:
    rows = {
        at: [*line.split(",", 2), "", ""][:3]
        for block in read_blocks(file, encoding)
        for at, line in zip(block.lines, block.text.decode().split("\n"), strict=False)
    }
    heading = Heading(["item", "year", "title"], {"item": 0, "year": 1, "title": 2}, written=False)
    cells = pd.DataFrame(list(rows.values()), list(rows), dtype="str")
    return Sheet(str(file), "text separated by commas", heading, cells)
