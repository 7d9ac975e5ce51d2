"""From a sheet to item features: titles, years, tags and numbers."""

import re
from typing import Any

import numpy as np
import pandas as pd

from common.arrays import Floats
from common.config.reading import ReadSettings
from common.data.cells import as_text, read_id_column, read_numbers
from common.data.columns import listed, plain
from common.data.sheet import Column, Sheet
from common.data.tables import Items, Origin

_UNKNOWN = ["", "nan", "n/a", "na", "null", "none", "-", "?", "\\n", "(no genres listed)"]
_NOT_FEATURES = (
    r"|.*(description|overview|summary|synopsis|tagline|date|link|url[sml]?|images?)|details|"
    r"notes?|remarks?|comments?|(imdb|tmdb)id|unnamed\d+|also(buy|view)|related"
)
_LISTS_OF_TAGS = r"genres?|tags?|categories|keywords|topics|labels"
_LONGEST_TAG = 100
_WITH_UNIT = r"^([$€£¥]?)\s*([-+]?\d[\d.,\s]*?)\s*([^\W\d]{1,8}|[$€£¥%])?$"


def build_items(sheet: Sheet, options: ReadSettings) -> tuple[Items, Origin]:
    ids = read_id_column(sheet, "item")
    if ids[-1].casefold().rstrip(":") in ("total", "totals", "sum"):
        last = np.arange(len(ids)) == len(ids) - 1
        raise sheet.error(sheet["item"], last, "starts a row of totals: remove it")
    titles = _texts(sheet["title"]) if "title" in sheet else pd.Series("", sheet["item"].index)
    titles = titles.str.replace("\N{NO-BREAK SPACE}", " ")
    years = _read_years(sheet, titles)
    tags: list[list[str]] = [[] for _ in ids]
    numbers: dict[str, Floats] = {}
    meanings: dict[int, str] = {}
    for position, header in enumerate(sheet.heading.names):
        if position in sheet.heading.roles.values():
            continue
        name = re.sub(r":(token|float)(_seq)?$", "", header.strip())
        feature = _read_feature(sheet, sheet.columns[position], header, options)
        if isinstance(feature, np.ndarray):
            numbers[name.lower()], meanings[position] = feature, "numbers"
        elif any(feature):
            meanings[position] = "tags"
            for own, values in zip(tags, feature, strict=True):
                own += [name if "=" in name else f"{name.lower()}={value}" for value in values]
    rows = np.flatnonzero(~pd.Index(ids).duplicated(keep="last"))
    sheet.dropped["repeated items (the last wins)"] = len(ids) - len(rows)
    origin = sheet.origin(meanings)
    items = Items(
        ids[rows],
        titles.to_numpy(object)[rows],
        years[rows],
        [tuple(dict.fromkeys(tags[row])) for row in rows],
        {name: column[rows] for name, column in numbers.items()},
        columns=tuple(name for name, meaning in origin.columns if meaning not in (None, "item")),
    )
    return items, origin


def _texts(column: Column) -> Column:
    return column.astype(object).map(as_text).astype("str")


def _read_years(sheet: Sheet, titles: Column) -> Floats:
    """Years from their own column, or else from titles such as "Heat (1995)"."""
    years = titles.str.extract(r"\((1[5-9]\d\d|20\d\d)(?:[-\u2013]\d*)?\)\W*$")[0]
    if "year" in sheet:
        texts = _texts(sheet["year"])
        stated = texts.str.replace(r"^(\d)[,. ](\d{3})$", r"\1\2", regex=True)
        stated = stated.str.extract(r"(?:^|\D)(1\d{3}|20\d\d)(?:\D|$)")[0]
        unread = stated.isna() & ~texts.str.lower().isin(_UNKNOWN)
        sheet.dropped["years that could not be read"] = int(unread.sum())
        years = stated.fillna(years)
    return years.astype(float).to_numpy()


def _read_feature(
    sheet: Sheet, column: Column, header: str, options: ReadSettings
) -> Floats | list[list[str]]:
    """A column as numbers, or as each row's tags; no tags at all if it is free text."""
    name, is_chosen = plain(header), plain(header) in listed(options.tag_columns)
    if not is_chosen and re.fullmatch(_NOT_FEATURES, name):
        return []
    if "=" in header:  # One column of a one-hot block, as in "genres=Drama".
        return [["1"] if flag > 0 else [] for flag in read_numbers(sheet, column, options)]
    is_category = is_chosen or name.endswith("id") or ":token" in header
    if not is_category and (numbers := _read_quantities(sheet, column, options)) is not None:
        return numbers
    separators = r"[|;,]" if re.fullmatch(_LISTS_OF_TAGS, name) else r"\|"
    separators = r"\s" if header.strip().endswith("_seq") else separators
    tags = [_split(cell, separators) for cell in column.to_numpy(object)]
    lengths = [len(tag) for row in tags for tag in row]
    return tags if is_chosen or sum(lengths) < _LONGEST_TAG * len(lengths) else []


def _read_quantities(sheet: Sheet, column: Column, options: ReadSettings) -> Floats | None:
    """The column as numbers, if most of it is. A unit that every cell shares is left out."""
    texts = _texts(column)
    known = ~texts.str.lower().isin(_UNKNOWN).to_numpy()
    parts = texts.str.extract(_WITH_UNIT)
    has_one_unit = parts[1][known].notna().all() and len(parts[known][[0, 2]].drop_duplicates()) < 2
    numbers = read_numbers(sheet, texts.where(~(known & has_one_unit), parts[1]), options)
    bad = known & ~np.isfinite(numbers)
    if 2 * bad.sum() >= known.sum():
        return None
    if bad.any():
        problem = "is not a number like the others; mend it, or name the column in --tag-columns"
        raise sheet.error(column, bad, problem)
    return numbers


def _split(cell: Any, separators: str) -> list[str]:
    if isinstance(cell, list | tuple | np.ndarray):
        return [tag for part in cell for tag in _split(part, r"\|")]
    text = "" if isinstance(cell, dict) else as_text(cell)
    if text.startswith(("['", '["', "[]")):  # A Python list, as pandas writes one to CSV.
        return [single or double for single, double in re.findall(r"'([^']+)'|\"([^\"]+)\"", text)]
    tags = (" ".join(tag.split()) for tag in re.split(separators, text))
    return [tag for tag in tags if tag.lower() not in _UNKNOWN]
