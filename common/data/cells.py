"""From a sheet's cells to ids, numbers and times. Each distinct value is worked on once."""

import re
import unicodedata
import warnings
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import is_numeric_dtype, is_scalar
from pandas.tseries.api import guess_datetime_format

from common.arrays import Floats, Ints, Texts
from common.config.reading import ReadSettings
from common.data.sheet import Column, Sheet
from common.data.writing import unguarded

_YES_NO = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_LATEST_SECOND = 1e11
_SPREADSHEET_DAY_OF_1970 = 25569


def as_text(value: Any) -> str:
    """A cell as text: 196, 196.0 and " 196" are one id, as are both spellings of an accent."""
    if not isinstance(value, str):
        if isinstance(value, bytes):
            value = value.decode(errors="backslashreplace")
        elif isinstance(value, float | np.floating) and float(value).is_integer():
            value = int(value)
        elif pd.isna(value) is True:
            value = ""
    return unguarded(unicodedata.normalize("NFC", str(value)).strip())


def _distinct(sheet: Sheet, column: Column) -> tuple[Ints, list[str]]:
    """Each row's position among a column's distinct values, and those values as text."""
    if isinstance(column.dtype, pd.StringDtype) or column.dtype.kind == "i":
        encoded = _arrow(column).dictionary_encode("encode").combine_chunks()
        codes, values = encoded.indices.to_numpy(), encoded.dictionary.to_pylist()
    else:
        try:
            codes, values = pd.factorize(column, use_na_sentinel=False)
        except TypeError:
            is_nested = ~column.map(is_scalar).to_numpy()
            raise sheet.error(column, is_nested, "holds several values, not one") from None
    return codes, [as_text(value) for value in values]


def read_ids(sheet: Sheet, role: str) -> tuple[Ints, Texts]:
    """Each row's position among a column's sorted ids, and those ids."""
    codes, texts = _distinct(sheet, sheet[role])
    order, ids = pd.factorize(pd.Index(texts, dtype="str"), sort=True)
    codes = order[codes]
    if ids[0] == "":
        raise sheet.error(sheet[role], codes == 0, f"where the {role} id belongs")
    return codes, np.asarray(ids, object)


def read_id_column(sheet: Sheet, role: str) -> Texts:
    codes, ids = read_ids(sheet, role)
    return ids[codes]


def read_finite(sheet: Sheet, role: str, options: ReadSettings) -> Floats:
    numbers = read_numbers(sheet, sheet[role], options)
    if not np.isfinite(numbers).all():
        raise sheet.error(sheet[role], ~np.isfinite(numbers), "is not a finite number")
    return numbers


def read_numbers(sheet: Sheet, column: Column, options: ReadSettings) -> Floats:
    """A column as numbers, NaN where a cell holds none."""
    if is_numeric_dtype(column):
        chunks = _arrow(column).chunks
        return np.concatenate([c.to_numpy(zero_copy_only=False) for c in chunks], dtype=np.float64)
    if options.decimal != "," and (numbers := _cast(column, pa.float64())) is not None:
        return np.asarray(numbers, np.float64)
    codes, values = _distinct(sheet, column)
    texts = pd.Series(values, dtype="str").str.normalize("NFKC").str.lower().replace(_YES_NO)
    texts = texts.str.replace("\N{MINUS SIGN}", "-")
    decimal = options.decimal or _find_decimal_mark(texts)
    if decimal is None:
        two_ways = texts.str.fullmatch(r"[-+]?\d+,\d{3}").to_numpy()[codes]
        raise sheet.error(column, two_ways, "could be read two ways: give --decimal , or .")
    group = "." if decimal == "," else ","
    grouped = texts.str.fullmatch(rf"[-+]?[1-9]\d?\d?([{group} ]\d{{3}})+([{decimal}]\d*)?")
    if grouped[texts.str.contains(group, regex=False)].all():
        texts = texts.mask(grouped, texts.str.replace(f"[{group} ]", "", regex=True))
    texts = texts.str.replace(decimal, ".")
    return np.array([_number(text) for text in texts], np.float64)[codes]


def read_times(sheet: Sheet, options: ReadSettings) -> Floats:
    """Seconds since 1970. A date with no time zone is taken as UTC."""
    column = sheet["time"]
    fix = "give --date-format, as in %d/%m/%Y, or --time-column none"
    is_dated = column.dtype.kind == "M"
    if not is_dated and (is_numeric_dtype(column) or not options.date_format):
        first = _number(as_text(column.iloc[0]).replace(",", "."))
        if not np.isnan(first):
            name = sheet.heading.names[sheet.heading.roles["time"]]
            return _in_seconds(read_finite(sheet, "time", options), name)
    readings = [_seconds(column)] if is_dated else _read_dates(sheet, options.date_format)
    best = min(readings, key=lambda seconds: np.isnan(seconds).sum())
    if np.isnan(best).any():
        raise sheet.error(column, np.isnan(best), f"is not a time like the others: {fix}")
    for other in readings:
        if not np.isnan(other).any() and (other != best).any():
            raise sheet.error(column, other != best, f"could be day or month first: {fix}")
    return best


def _arrow(column: Column) -> Any:
    return pa.table({"cells": column})[0]


def _cast(column: Column, to: pa.DataType) -> Any:
    """The quick way, for a column of text that is all written as Arrow expects."""
    if isinstance(column.dtype, pd.StringDtype):
        with suppress(pa.ArrowInvalid):
            return _arrow(column).cast(to).to_numpy()
    return None


def _number(text: str) -> float:
    try:
        return float("nan" if "_" in text else text)
    except ValueError:
        return np.nan


def _find_decimal_mark(texts: Column) -> str | None:
    """None if the only commas could mark thousands as well as decimals."""
    if texts.str.fullmatch(r"[-+]?(0,\d+|[\d. ]*,(\d\d?|\d{4,})|\d+[. ][\d. ]+,\d+)").any():
        return ","
    is_unclear = texts.str.fullmatch(r"[-+]?\d+,\d{3}").any()
    return None if is_unclear and not texts.str.contains(r"\d\.\d|,.*,").any() else "."


def _in_seconds(times: Floats, name: str) -> Floats:
    """Numbers may count a spreadsheet's days or, if they lie past the year 5000, milliseconds."""
    if "date" in name.lower() and _SPREADSHEET_DAY_OF_1970 < times.min() <= times.max() < 1e5:
        return (times - _SPREADSHEET_DAY_OF_1970) * 86400
    divisor = 1.0
    while times.max() / divisor > _LATEST_SECOND:
        divisor *= 1000
    return times if divisor == 1 else times / divisor


def _read_dates(sheet: Sheet, date_format: str | None) -> list[Floats]:
    """The times in seconds under each spelling that fits the first date."""
    column = sheet["time"]
    if not date_format and (moments := _cast(column, pa.timestamp("us"))) is not None:
        return [_seconds(moments)]
    codes, texts = _distinct(sheet, column)
    spellings = {date_format, "ISO8601"}
    if not date_format and not re.match(r"\d{4}-", texts[0]):
        with warnings.catch_warnings(action="ignore"):
            spellings |= {guess_datetime_format(texts[0], dayfirst=day) for day in (False, True)}
    usable = (name for name in spellings if name and not re.match(r"%Y.%d", name))
    return [_seconds(pd.Series(texts), spelling)[codes] for spelling in sorted(usable)]


def _seconds(dates: Any, spelling: str | None = None) -> Floats:
    moments = pd.to_datetime(pd.Series(dates), format=spelling, errors="coerce", utc=True)
    return (moments - pd.Timestamp(0, unit="s", tz="UTC")).dt.total_seconds().to_numpy()
