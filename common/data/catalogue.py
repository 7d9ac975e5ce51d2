"""The items that a model knows, with their public features."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from common.arrays import Floats, Ints, Texts
from common.data.features import FeatureEncoder
from common.data.tables import Items


def positions(ids: Texts, among: Texts) -> Ints:
    """The index of each of `ids` in `among`, or -1."""
    return pd.Index(among, dtype=object).get_indexer(pd.Index(ids, dtype=object)).astype(np.int32)


def with_missing(known: Texts, others: Texts) -> Texts:
    """Append to `known` those of `others` that it lacks."""
    return np.concatenate([known, pd.unique(others[positions(others, known) < 0])])


@dataclass(frozen=True)
class Catalogue:
    """Items' ids, titles and encoded features, with the encoder that gave those.

    `features` is [items, encoder.width + 1]. Its last column is all ones: an intercept.
    """

    ids: Texts
    titles: Texts
    features: Floats
    encoder: FeatureEncoder

    @classmethod
    def of(cls, items: Items | None) -> Self:
        """Fit an encoder to an item table, and encode its items in the order of their ids."""
        encoder = FeatureEncoder.fit(items) if items else FeatureEncoder()
        none = np.zeros(0, dtype=object)
        empty = cls(none, none, np.zeros((0, encoder.width + 1), dtype=np.float32), encoder)
        described = empty.described(items)
        return described.take(np.argsort(described.ids))

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: Ints) -> Self:
        return replace(
            self, ids=self.ids[rows], titles=self.titles[rows], features=self.features[rows]
        )

    def described(self, items: Items | None) -> Self:
        """Append the items of a table that are not here yet."""
        if items is None:
            return self
        new = positions(items.ids, self.ids) < 0
        return self._appended(items.ids[new], items.titles[new], self.encoder.encode(items)[new])

    def covering(self, ids: Texts) -> Self:
        """Append the ids that are not here yet, as items about which nothing is known."""
        new = with_missing(self.ids, ids)[len(self) :]
        blank = np.zeros((len(new), self.encoder.width), dtype=np.float32)
        return self._appended(new, np.full(len(new), "", dtype=object), blank)

    def header(self) -> dict[str, Any]:
        """Everything but the features, as JSON values."""
        encoder = self.encoder.model_dump()
        return {"ids": self.ids.tolist(), "titles": self.titles.tolist(), "encoder": encoder}

    @classmethod
    def from_header(cls, header: dict[str, Any], features: Floats) -> Self:
        ids, titles = (np.array(header[name], dtype=object) for name in ("ids", "titles"))
        return cls(ids, titles, features, FeatureEncoder(**header["encoder"]))

    def _appended(self, ids: Texts, titles: Texts, features: Floats) -> Self:
        with_ones = np.pad(features, ((0, 0), (0, 1)), constant_values=1)
        return replace(
            self,
            ids=np.concatenate([self.ids, ids]),
            titles=np.concatenate([self.titles, titles]),
            features=np.concatenate([self.features, with_ones]),
        )
