"""Reading later files as a run's own data was read, where that fits them."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any, Self, TypeVar

from common.config.reading import ReadSettings
from common.data.columns import PAIRS
from common.data.reader import Source, read_sheets
from common.data.sheet import Heading
from common.errors import InputError

Table = TypeVar("Table")
ORDERING = ("columns", "user_column", "item_column")
# These describe the training file alone. A later file's scale is checked against the model's.
_NOT_REUSED = ("scale", "implicit")
# The reader refuses a file that needs one of these, and they could garble one that does not.
_ONLY_IF_NEEDED = ("date_format", "encoding")


@dataclass(frozen=True)
class Reading:
    """The user's `options`, which win over those that the run `remembers`."""

    options: ReadSettings
    remembers: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, options: Mapping[str, Any], stored: Mapping[str, Any]) -> Self:
        """From the user's options and a run's stored settings."""
        own = ReadSettings.build(options)
        reused = ReadSettings.model_fields.keys() - {*_NOT_REUSED, *own.given()}
        if "," not in str(stored.get("columns")):  # Not an order of columns, but a layout.
            reused -= {"columns"}
        return cls(own, {key: stored[key] for key in reused & stored.keys()})

    def forgetting(self, *keys: str) -> Self:
        return replace(self, remembers={k: v for k, v in self.remembers.items() if k not in keys})

    def read(self, reader: Callable[[Source, ReadSettings], Table], source: Source) -> Table:
        """Read with as few of the run's options for encoding and dates as the file needs."""
        spare = [key for key in _ONLY_IF_NEEDED if key in self.remembers]
        errors = []
        for count in range(len(spare), -1, -1):
            for keys in combinations(spare, count):
                values = {**self.forgetting(*keys).remembers, **self.options.given()}
                try:
                    return reader(source, ReadSettings.build(values))
                except InputError as error:
                    errors.append(error)
        raise next((e for e in reversed(errors) if "--encoding" not in str(e)), errors[-1])

    def is_named(self, source: Source) -> bool:
        """Whether a header or the user says which columns hold the users and the items."""
        return bool(self.options.columns) or self._heading(source).written

    def is_too_narrow(self, source: Source) -> bool:
        """Whether a table with no header has fewer columns than the run's own had."""
        if order := self.remembers.get("columns"):
            with suppress(InputError):
                heading = self.forgetting("columns")._heading(source)
                return not heading.written and len(heading.names) < len(order.split(","))
        return False

    def _heading(self, source: Source) -> Heading:
        return self.read(lambda file, options: read_sheets(file, PAIRS, options), source)[0].heading
