"""Public item facts as a numeric matrix."""

import math
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import compress
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from common.arrays import Floats, Texts
from common.data.column_choice import column_of
from common.data.columns import is_year, plain
from common.data.tables import Items

MOST_TAGS = 64
# A number's std is scaled to about that of a common tag, so that one penalty suits both.
_NUMBER_STD = 0.5
# A number past the catalogue's range ranks just outside it, so that a model can tell.
_OUT_OF_RANGE = 0.01


@dataclass(frozen=True)
class Unmatched:
    """What an item table and an encoder do not have in common.

    `columns` are the table's feature columns that give no feature, `lacking` are the encoder's
    columns that the table does not fill, and `items` are the ids that get no feature at all.
    """

    columns: tuple[str, ...]
    lacking: tuple[str, ...]
    items: Texts


class FeatureEncoder(BaseModel):
    """Turns items' tags and numbers into a feature matrix.

    It is fitted to the catalogue and stored with the model, so new items are encoded alike. Tags
    become indicators and numbers their rank in the catalogue, which tames long tails. Every column
    is centred: an item about which nothing is known is a row of zeros. Tags match whatever their
    case, and a column's name also in the singular or the plural.
    """

    model_config = ConfigDict(frozen=True)

    tag_shares: dict[str, float] = {}
    quantiles: dict[str, list[float]] = {}

    @classmethod
    def fit(cls, items: Items) -> Self:
        """Take the commonest tags that tell items apart, and each varying number's quantiles."""
        spellings = Counter(tag for tags in items.tags for tag in set(tags))
        usual = {tag.casefold(): tag for tag in sorted(spellings, key=lambda t: (spellings[t], t))}
        counts = spellings
        if len(usual) < len(spellings) and not items.exact_case:
            counts = Counter(t for tags in items.tags for t in {usual[t.casefold()] for t in tags})
        shared = [tag for tag, count in counts.items() if 1 < count < len(items.ids)]
        commonest = sorted(shared, key=lambda tag: (-counts[tag], tag))[:MOST_TAGS]
        return cls(
            tag_shares={tag: counts[tag] / len(items.ids) for tag in commonest},
            quantiles={
                name: np.nanquantile(values, np.linspace(0, 1, 65)).tolist()
                for name, values in sorted(_numbers(items).items())
                if len(np.unique(values[np.isfinite(values)])) > 1
            },
        )

    @property
    def width(self) -> int:
        return len(self.tag_shares) + len(self.quantiles)

    def encode(self, items: Items) -> Floats:
        """Encode a table's items as features [items, width]. What is unknown becomes 0."""
        features = np.zeros((len(items.ids), self.width), dtype=np.float32)
        columns = self._tag_columns(items)
        for row, tags in enumerate(items.tags):
            features[row, [columns[tag] for tag in tags if tag in columns]] = 1
        tagged = np.array([bool(tags) for tags in items.tags], dtype=bool)
        features[tagged, : len(self.tag_shares)] -= np.array(list(self.tag_shares.values()))
        numbers = _numbers(items)
        names = _counterparts(self.quantiles, numbers)
        for column, (name, quantiles) in enumerate(self.quantiles.items(), len(self.tag_shares)):
            if name in names:
                features[:, column] = _centred_rank(numbers[names[name]], np.array(quantiles))
        return features

    def decode(self, ids: Texts, features: Floats) -> Items:
        """The tags and numbers that gave the features of the fitted items, years aside."""
        names = list(self.tag_shares)
        tags = [tuple(compress(names, row)) for row in (features[:, : len(names)] > 0).tolist()]
        numbers = {
            name: _from_centred_rank(features[:, column], np.array(quantiles))
            for column, (name, quantiles) in enumerate(self.quantiles.items(), len(names))
            if not is_year(name)
        }
        return Items(ids, np.full(len(ids), "", object), np.full(len(ids), np.nan), tags, numbers)

    def unmatched(self, items: Items) -> Unmatched:
        """Tell which of a table's columns and items give no feature."""
        tags, numbers = self._tag_columns(items), _numbers(items)
        names = _counterparts(self.quantiles, numbers)
        is_known = np.array([any(tag in tags for tag in own) for own in items.tags], dtype=bool)
        for name in names.values():
            is_known |= np.isfinite(numbers[name])
        given = [*(_column(tag) for own in items.tags for tag in own), *numbers]
        used = {*map(_column, tags), *names.values()}
        own = [*map(_column, self.tag_shares), *self.quantiles]
        filled = {*(own[column] for column in tags.values()), *names}
        return Unmatched(_without(given, used), _without(own, filled), items.ids[~is_known])

    def _tag_columns(self, items: Items) -> dict[str, int]:
        """The feature of each of a table's tags that has one."""
        given = {tag for tags in items.tags for tag in tags}
        exact = {tag: column for column, tag in enumerate(self.tag_shares)}
        if items.exact_case:
            return {tag: column for tag, column in exact.items() if tag in given}
        names = _counterparts({*map(_column, self.tag_shares)}, {*map(_column, given)})
        # Reversed, so that the commonest wins where an encoder has two spellings of a tag.
        folded = {(names.get(_column(tag)), _value(tag)): exact[tag] for tag in reversed(exact)}
        found = {tag: exact.get(tag, folded.get((_column(tag), _value(tag)))) for tag in given}
        return {tag: column for tag, column in found.items() if column is not None}


def _numbers(items: Items) -> dict[str, Floats]:
    numbers = {**items.numbers, items.year_name: items.years}
    return {name: values for name, values in numbers.items() if np.isfinite(values).any()}


def _column(tag: str) -> str:
    return tag.partition("=")[0].casefold()


def _value(tag: str) -> str:
    return tag.partition("=")[2].casefold()


def _counterparts(own: Collection[str], given: Collection[str]) -> dict[str, str]:
    """For each of an encoder's columns, the table's column of that name, or else of a like name."""
    spare = {_stem(name): name for name in sorted(given) if name not in own}
    found = {name: name if name in given else spare.get(_stem(name)) for name in own}
    return {name: other for name, other in found.items() if other is not None}


def _stem(name: str) -> str:
    """A column's name without case, punctuation or a plural's ending."""
    return "year" if is_year(name) else re.sub(r"(ies?|y|s*es?|s+)(?=\d*$)", "", plain(name))


def _without(names: list[str], excluded: set[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(column_of(name) for name in names if name not in excluded))


def _knots(quantiles: Floats) -> tuple[Floats, Floats]:
    """The distinct quantiles, and their ranks from 0 to 1."""
    distinct, first, ties = np.unique(quantiles, return_index=True, return_counts=True)
    return distinct, (first + (ties - 1) / 2) / (len(quantiles) - 1)


def _from_centred_rank(centred: Floats, quantiles: Floats) -> Floats:
    """Invert `_centred_rank`, to the digits that a feature keeps.

    An exact median cannot be told from an unknown.
    """
    distinct, ranks = _knots(quantiles)
    own = centred.astype(np.float64) / (math.sqrt(12) * _NUMBER_STD) + 0.5
    digits = 5 - math.ceil(math.log10(np.ptp(distinct)))
    return np.where(centred == 0, np.nan, np.interp(own, ranks, distinct).round(digits))


def _centred_rank(values: Floats, quantiles: Floats) -> Floats:
    """Map values to their rank among `quantiles`, centred and scaled, with 0 for NaN."""
    distinct, ranks = _knots(quantiles)
    centred: Floats = np.interp(values, distinct, ranks, -_OUT_OF_RANGE, 1 + _OUT_OF_RANGE) - 0.5
    return np.nan_to_num(centred * (math.sqrt(12) * _NUMBER_STD))


def principal_axes(features: Floats, most: int) -> Floats:
    """The features' leading principal components, as [width, at most `most`]."""
    centred = features.astype(np.float64) - features.mean(axis=0)
    variances, axes = np.linalg.eigh(centred.T @ centred)
    varying = axes[:, variances > 1e-6 * len(features)][:, ::-1][:, :most]
    # An eigenvector's sign is arbitrary, and must not differ between machines.
    largest = varying[np.abs(varying).argmax(axis=0), np.arange(varying.shape[1])]
    oriented: Floats = (varying * np.sign(largest)).astype(np.float32)
    return oriented
