"""Reading a history, a test or pairs for a run, with its columns the right way round."""

from collections.abc import Callable
from functools import cache
from typing import TypeVar

import pandas as pd

from common.config.reading import ReadSettings
from common.data.reader import Source, read_pairs, read_ratings
from common.data.tables import Ratings
from common.errors import InputError
from common.given.expected import Expected
from common.given.order import Order
from common.given.reading import ORDERING, Reading

Table = TypeVar("Table", Ratings, pd.DataFrame)


def given_ratings(source: Source, name: str, reading: Reading, expected: Expected) -> Ratings:
    return expected.ratings(_read(read_ratings, source, name, reading, expected), name)


def given_pairs(source: Source, reading: Reading, expected: Expected) -> pd.DataFrame:
    """Columns user and item, as the file spells them."""
    return _read(read_pairs, source, "--pairs", reading, expected)


def _read(
    reader: Callable[[Source, ReadSettings], Table],
    source: Source,
    name: str,
    reading: Reading,
    expected: Expected,
) -> Table:
    def order_of(table: Table) -> Order:
        is_named = cache(lambda: reading.is_named(source))
        if isinstance(table, Ratings):
            return expected.order(table.user_ids, table.item_ids, is_named)
        users, items = (table[role].drop_duplicates().to_numpy(object) for role in ("user", "item"))
        return expected.order(users, items, is_named)

    def again(*forgotten: str) -> Table:
        return _read(reader, source, name, reading.forgetting(*forgotten), expected)

    try:
        table = reading.read(reader, source)
    except InputError:
        if reading.is_too_narrow(source):
            return again("columns")
        raise
    if isinstance(table, Ratings) and table.values is None and reading.is_too_narrow(source):
        return again("columns")
    order = order_of(table)
    if order.is_swapped and reading.remembers.keys() & {*ORDERING}:
        return again(*ORDERING)
    order.check(name)
    return table
