"""Public item facts as a numeric matrix."""

import math
from collections import Counter
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from common.arrays import Floats
from common.data.tables import Items

MOST_TAGS = 64
# A number's spread is scaled to about that of a common tag, so that one penalty suits both.
_NUMBER_SPREAD = 0.5
# A number past the catalogue's range ranks just outside it, so that a model can tell.
_BEYOND = 0.01
_YEAR = "year"


class FeatureEncoder(BaseModel):
    """Fitted to the catalogue and stored with the model, so new items are encoded alike.

    Tags become indicators and numbers their rank in the catalogue, which tames long tails. Every
    column is centred: an item about which nothing is known is a row of zeros.
    """

    model_config = ConfigDict(frozen=True)

    tag_shares: dict[str, float] = {}
    quantiles: dict[str, list[float]] = {}

    @classmethod
    def fit(cls, items: Items) -> Self:
        counts = Counter(tag for tags in items.tags for tag in set(tags))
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
        """Return [items, width]."""
        features = np.zeros((len(items.ids), self.width), dtype=np.float32)
        columns = {tag: column for column, tag in enumerate(self.tag_shares)}
        for row, tags in enumerate(items.tags):
            features[row, [columns[tag] for tag in tags if tag in columns]] = 1
        tagged = np.array([bool(tags) for tags in items.tags], dtype=bool)
        features[tagged, : len(columns)] -= np.array(list(self.tag_shares.values()))
        numbers = _numbers(items)
        for column, (name, quantiles) in enumerate(self.quantiles.items(), start=len(columns)):
            if name in numbers:
                features[:, column] = _centred_rank(numbers[name], np.array(quantiles))
        return features


def _numbers(items: Items) -> dict[str, Floats]:
    return {**items.numbers, _YEAR: items.years}


def _centred_rank(values: Floats, quantiles: Floats) -> Floats:
    distinct, first, ties = np.unique(quantiles, return_index=True, return_counts=True)
    ranks = (first + (ties - 1) / 2) / (len(quantiles) - 1)
    centred: Floats = np.interp(values, distinct, ranks, -_BEYOND, 1 + _BEYOND) - 0.5
    return np.nan_to_num(centred * (math.sqrt(12) * _NUMBER_SPREAD))


def principal_axes(features: Floats, most: int) -> Floats:
    """The leading directions in which the features vary, as [width, at most `most`]."""
    centred = features.astype(np.float64) - features.mean(axis=0)
    spreads, axes = np.linalg.eigh(centred.T @ centred)
    varying = axes[:, spreads > 1e-6 * len(features)][:, ::-1][:, :most]
    # An eigenvector's sign is arbitrary, and must not differ between machines.
    largest = varying[np.abs(varying).argmax(axis=0), np.arange(varying.shape[1])]
    oriented: Floats = (varying * np.sign(largest)).astype(np.float32)
    return oriented
