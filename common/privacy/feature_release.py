"""A source's private release: synthetic features drawn from moments that cover each user.

Users' data is touched only by `table_gradient` and `moment_sum`. Each is a sum of one term a user,
of norm at most 1, that depends on that user's items and the noised table alone. Each is noised by
`ReleasePlan` before anything reads it. The rest is post-processing with the constants below.
"""

import hashlib
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import expit

from common.arrays import Floats, Ints, Texts
from common.data.tables import Ratings
from common.privacy.accounting import GaussianSteps, calibrate, central_epsilon
from common.privacy.noise import Noise
from common.randomness import keyed_uniform, stream

TABLE_ROWS = 8192
TABLE_ROUNDS = 8
_MOMENTS_SHARE = 0.2  # of the precision, 1 / noise^2, which is what Gaussians add up
_TABLE_STEP = 0.5
_USER_L2 = 0.015
_USER_STEPS = 10
_USER_RATE = 4.0
_PAIRS_AT_ONCE = 8192
# Each block of a user's [mean of x, mean of x^2, 1] is scaled to a norm of about a half.
_COUNT_SCALE = 0.5


@dataclass(frozen=True)
class ReleasePlan:
    """The noise multipliers of the table's rounds and of the moments, which fix the epsilon."""

    table_noise: float
    moments_noise: float

    @classmethod
    def for_budget(cls, epsilon: float, delta: float) -> "ReleasePlan":
        """Calibrate the two multipliers to a total of `epsilon` at `delta`."""

        def split(noise: float) -> ReleasePlan:
            table = noise * (TABLE_ROUNDS / (1 - _MOMENTS_SHARE)) ** 0.5
            return cls(table, noise / _MOMENTS_SHARE**0.5)

        return split(calibrate(lambda noise: split(noise).epsilon(delta), epsilon))

    def epsilon(self, delta: float) -> float:
        events = [
            GaussianSteps(self.table_noise, TABLE_ROUNDS),
            GaussianSteps(self.moments_noise, 1),
        ]
        return central_epsilon(events, delta)

    def noised_gradient(self, total: Floats, noise: Noise) -> Floats:
        return noise.gaussian(total, self.table_noise)

    def noised_moments(self, total: Floats, noise: Noise) -> Floats:
        return noise.gaussian(total, self.moments_noise)


@dataclass(frozen=True)
class UserBatch:
    """Some users' interactions, sorted by user. Items are rows of the table, by a hash of their id.

    With hashed rows neither the catalogue nor its size is read off the data. `keys` hash each
    pair's user id, so that a user's negatives do not depend on who else is there.
    """

    users: Ints
    keys: Ints
    rows: Ints

    @classmethod
    def partition(cls, ratings: Ratings, table_rows: int) -> list[Self]:
        """Cut the ratings into batches of whole users, of some thousands of pairs each."""
        order = np.lexsort((ratings.items, ratings.users))
        users, items = ratings.users[order], ratings.items[order]
        keys, rows = _hashed(ratings.user_ids)[users], _hashed(ratings.item_ids)[items] % table_rows
        cuts = np.unique(np.searchsorted(users, users[::_PAIRS_AT_ONCE]))[1:]
        parts = zip(*(np.split(column, cuts) for column in (users, keys, rows)), strict=True)
        return [cls(np.unique(u, return_inverse=True)[1], k, r) for u, k, r in parts if len(u)]

    def negatives(self, table_rows: int, round_: int) -> Ints:
        """Draw a row of the table as each pair's negative, from its user's and item's hashes."""
        uniform = keyed_uniform(self.keys, self.rows, 0, "negatives", round_)
        return (uniform * table_rows).astype(np.int64)

    def averaging(self) -> sparse.csr_array:
        """The matrix [users, pairs] that takes each user's mean over their pairs."""
        weights = (1 / np.bincount(self.users)[self.users]).astype(np.float32)
        return sparse.csr_array((weights, (self.users, np.arange(len(self.users)))))

    def fit(self, table: Floats, negatives: Ints) -> tuple[Floats, Floats]:
        """Fit each user's BPR vector [users, dim] to a frozen table.

        Also returns each pair's misranking probability, which weighs it in the loss's gradient.
        """
        weighted, sizes = self.averaging(), np.bincount(self.users)
        shares, gaps = weighted.data, table.take(self.rows, 0) - table.take(negatives, 0)
        misranked = np.full(len(gaps), 0.5, dtype=np.float32)
        vectors = np.zeros((len(sizes), table.shape[1]), dtype=np.float32)
        for _ in range(_USER_STEPS):
            weighted.data = shares * misranked
            vectors += _USER_RATE * (weighted @ gaps - _USER_L2 * vectors)
            misranked = expit(-np.einsum("pd,pd->p", vectors.repeat(sizes, 0), gaps))
        return vectors, misranked


def table_gradient(batches: list[UserBatch], table: Floats, round_: int) -> Floats:
    """The sum over users of their BPR descent direction for the table, each scaled to norm 1."""
    total = np.zeros(table.shape)
    for batch in batches:
        negatives = batch.negatives(len(table), round_)
        vectors, misranked = batch.fit(table, negatives)
        # A user's direction is the outer product of their row here with their vector. Building
        # the matrix adds up repeated table rows, before the norm is taken.
        indices = np.tile(batch.users, 2), np.concatenate([batch.rows, negatives])
        slopes = np.nan_to_num(np.concatenate([misranked, -misranked]).astype(np.float64))
        weights = sparse.csr_array((slopes, indices), shape=(len(vectors), len(table)))
        directions = vectors.astype(np.float64)
        norms = np.sqrt((weights * weights).sum(axis=1)) * np.linalg.norm(directions, axis=1)
        total += weights.T @ _divided(directions, np.maximum(norms, 1e-12))
    return total


def moment_sum(batches: list[UserBatch], table: Floats) -> Floats:
    """The sum over users of their scaled [mean of x, mean of x^2, 1], each clipped to norm 1."""
    scales = _moment_scales(table.shape[1])
    total = np.zeros(len(scales))
    for batch in batches:
        vectors, _ = batch.fit(table, batch.negatives(len(table), TABLE_ROUNDS))
        x = vectors[batch.users] * table[batch.rows]
        moments = scales * (batch.averaging() @ np.column_stack([x, x * x, np.ones(len(x))]))
        total += _divided(moments, np.maximum(np.linalg.norm(moments, axis=1), 1)).sum(axis=0)
    return total


def initial_table(table_rows: int, dim: int) -> Floats:
    return _normalised(stream(0, "release table").standard_normal((table_rows, dim)))


def synthetic_features(
    ratings: Ratings, plan: ReleasePlan, noise: Noise, dim: int, rows: int
) -> Floats:
    """Train the item table, release the moments once, and draw [rows, dim] from them."""
    batches, table = UserBatch.partition(ratings, TABLE_ROWS), initial_table(TABLE_ROWS, dim)
    for round_ in range(TABLE_ROUNDS):
        direction = plan.noised_gradient(table_gradient(batches, table, round_), noise)
        table = _normalised(table + _TABLE_STEP * _normalised(direction))
    moments = plan.noised_moments(moment_sum(batches, table), noise) / _moment_scales(dim)
    # The count is noised and clipped like the rest, so the number of users is not needed.
    mean, square = np.split(moments[:-1] / max(moments[-1], plan.moments_noise, 1), 2)
    std = np.sqrt(np.maximum(square - mean**2, 1e-8))
    # These draws are published, so they must not come from the stream that made the noise.
    draws = stream(0, "synthetic features").standard_normal((rows, dim))
    return np.asarray(mean + std * draws, dtype=np.float32)


def _moment_scales(dim: int) -> Floats:
    return np.repeat([dim**0.5 / 6, dim**1.5 / 60, _COUNT_SCALE], [dim, dim, 1])


def _divided(vectors: Floats, norms: Floats) -> Floats:
    """Each user's vector over their norm, or zeros if either is not finite."""
    return np.where(np.isfinite(norms)[:, None], vectors / norms[:, None], 0.0)


def _normalised(table: Floats) -> Floats:
    """Scale a table so that its rows have a root-mean-square norm of 1."""
    return np.asarray(table / np.sqrt(np.square(table).sum(axis=1).mean()), dtype=np.float32)


def _hashed(ids: Texts) -> Ints:
    digests = (hashlib.blake2b(str(id_).encode(), digest_size=4).digest() for id_ in ids)
    return np.frombuffer(b"".join(digests), "<u4").astype(np.int64)
