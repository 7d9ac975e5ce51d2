"""From a sheet's cells to ids, numbers and times. Each distinct value is worked on once."""

import re
import unicodedata
import warnings
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import is_numeric_dtype
from pandas.tseries.api import guess_datetime_format

from common.arrays import Floats, Ints
from common.config.reading import ReadSettings
from common.data.sheet import Sheet
from common.data.writing import unguarded

Column = pd.Series[Any] if TYPE_CHECKING else pd.Series
_YES_NO = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_LATEST_SECOND = 1e11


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


def distinct(column: Column) -> tuple[Ints, list[str]]:
    """A column's distinct values as text, and each row's position among them."""
    if column.dtype == object:  # It may hold lists, which cannot be hashed.
        column = column.map(as_text)
    codes, values = pd.factorize(column)
    texts = [as_text(value) for value in values.to_numpy(object)]
    return codes, [*texts, ""] if codes.min() < 0 else texts


def read_ids(sheet: Sheet, role: str) -> pd.Categorical:
    """A column of ids, with its categories sorted."""
    codes, texts = distinct(sheet[role])
    order, ids = pd.factorize(pd.array(texts, dtype="str"), sort=True)
    codes = order.astype(np.int32)[codes]
    if ids[0] == "":
        raise sheet.error(sheet[role], codes == 0, f"where the {role} id belongs")
    return pd.Categorical.from_codes(codes, pd.Index(ids), validate=False)


def read_finite(sheet: Sheet, role: str, options: ReadSettings) -> Floats:
    numbers = read_numbers(sheet, sheet[role], options)
    if not np.isfinite(numbers).all():
        raise sheet.error(sheet[role], ~np.isfinite(numbers), "is not a finite number")
    return numbers


def read_numbers(sheet: Sheet, column: Column, options: ReadSettings) -> Floats:
    """A column as numbers, NaN where a cell holds none."""
    if is_numeric_dtype(column):
        return column.to_numpy(np.float64, na_value=np.nan)
    if options.decimal != "," and (numbers := _cast(column, pa.float64())) is not None:
        return numbers
    codes, values = distinct(column)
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
            return _in_seconds(read_finite(sheet, "time", options))
    readings = [_seconds(column)] if is_dated else _read_dates(column, options.date_format)
    best = min(readings, key=lambda seconds: np.isnan(seconds).sum())
    if np.isnan(best).any():
        raise sheet.error(column, np.isnan(best), f"is not a time like the others: {fix}")
    for other in readings:
        if not np.isnan(other).any() and (other != best).any():
            raise sheet.error(column, other != best, f"could be day or month first: {fix}")
    return best


def _cast(column: Column, to: pa.DataType) -> Any:
    """The quick way, for a column of text that is all written as Arrow expects."""
    if isinstance(column.dtype, pd.StringDtype):
        with suppress(pa.ArrowInvalid):
            return pc.cast(pa.array(column), to).to_numpy(zero_copy_only=False)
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


def _in_seconds(times: Floats) -> Floats:
    """Take a count that would lie past the year 5000 for milli-, micro- or nanoseconds."""
    divisor = 1.0
    while times.max() / divisor > _LATEST_SECOND:
        divisor *= 1000
    return times if divisor == 1 else times / divisor


def _read_dates(column: Column, date_format: str | None) -> list[Floats]:
    """The column in seconds under each spelling that fits its first date."""
    if not date_format and (moments := _cast(column, pa.timestamp("us"))) is not None:
        return [_seconds(moments)]
    codes, texts = distinct(column)
    spellings = {date_format, "ISO8601"}
    if not date_format and not re.match(r"\d{4}-", texts[0]):
        with warnings.catch_warnings(action="ignore"):
            spellings |= {guess_datetime_format(texts[0], dayfirst=day) for day in (False, True)}
    usable = (name for name in spellings if name and not re.match(r"%Y.%d", name))
    return [_seconds(pd.Series(texts), spelling)[codes] for spelling in sorted(usable)]


def _seconds(dates: Any, spelling: str | None = None) -> Floats:
    moments = pd.to_datetime(pd.Series(dates), format=spelling, errors="coerce", utc=True)
    return (moments - pd.Timestamp(0, unit="s", tz="UTC")).dt.total_seconds().to_numpy()
