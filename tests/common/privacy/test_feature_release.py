import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from common.config.transfer import DomainSettings
from common.data.demo_domains import demo_domain
from common.data.tables import Ratings
from common.privacy import feature_release as private
from common.privacy.noise import Noise
from common.transfer.release import release

SMALL = {"dim": 4, "rows": 100}


def ratings_of(lists):
    """As the reader gives them: only ids that occur, so removing a user renumbers the rest."""
    pairs = np.array([(user, str(item)) for user, own in lists.items() for item in own], object)
    (user_ids, users), (item_ids, items) = (
        np.unique(column, return_inverse=True) for column in pairs.reshape(-1, 2).T
    )
    return Ratings(user_ids, item_ids, users, items)


def sums(lists, table):
    cohorts = private.UserBatch.partition(ratings_of(lists), len(table))
    return private.table_gradient(cohorts, table, 3), private.moment_sum(cohorts, table)


class Recording(Noise):
    """Notes what it is given; with `blind`, returns noise alone."""

    def __init__(self, *, blind=False):
        super().__init__(np.random.default_rng(0))
        self.calls, self.blind = [], blind

    def gaussian(self, values, sigma):
        self.calls.append((values.shape, sigma))
        return super().gaussian(np.zeros_like(values) if self.blind else values, sigma)


@given(
    st.lists(st.sets(st.integers(0, 300), min_size=1, max_size=80), min_size=1, max_size=5),
    st.sampled_from([0.01, 1, 1000]),
    st.sampled_from([2, 16]),
)
def test_one_user_moves_each_sum_by_their_own_term_of_norm_at_most_one(lists, scale, rows):
    table = scale * private.initial_table(rows, 6)  # so few rows that items collide
    everyone = {f"user {number}": own for number, own in enumerate(lists)}
    others = {user: own for user, own in everyone.items() if user != "user 0"}
    parts = sums(everyone, table), sums(others, table), sums({"user 0": lists[0]}, table)
    for whole, rest, own in zip(*parts, strict=True):
        np.testing.assert_allclose(whole - rest, own, atol=1e-9)
        assert np.linalg.norm(own) <= 1 + 1e-9


def test_cohort_boundaries_do_not_split_a_user(monkeypatch):
    lists, table = {f"u{n}": range(n, 3 * n + 1) for n in range(9)}, private.initial_table(64, 4)
    expected = sums(lists, table)
    monkeypatch.setattr(private, "_PAIRS_AT_ONCE", 5)
    for found, whole in zip(sums(lists, table), expected, strict=True):
        np.testing.assert_allclose(found, whole, atol=1e-9)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_user_whose_term_is_not_finite_adds_zeros():
    for total in sums({"a": [1, 2]}, np.full((4, 3), np.nan, np.float32)):
        assert not total.any()


@pytest.mark.parametrize("epsilon", [0.01, 1, 8, 50])
def test_the_stated_epsilon_covers_the_noise_that_was_drawn(epsilon):
    noise = Recording()
    stated = release(ratings_of({"a": [1]}), DomainSettings(epsilon=epsilon, **SMALL), noise=noise)
    mu = math.sqrt(sum(sigma**-2 for _, sigma in noise.calls))
    claim = stated.privacy.epsilon
    # The exact privacy curve of a Gaussian mechanism (Balle and Wang 2018).
    delta = norm.cdf(mu / 2 - claim / mu) - math.exp(claim) * norm.cdf(-mu / 2 - claim / mu)
    assert delta == pytest.approx(stated.privacy.delta, rel=1e-3)
    assert 0.98 * epsilon <= claim <= epsilon


def test_nothing_but_the_noised_sums_reaches_the_release():
    sources = [demo_domain("demo-target").ratings, ratings_of({"a": [1]}), ratings_of({})]
    noises = [Recording(blind=True) for _ in sources]
    first, *others = (
        release(ratings, DomainSettings(**SMALL), noise=noise)
        for ratings, noise in zip(sources, noises, strict=True)
    )
    assert np.isfinite(first.vectors).all()
    for other, noise in zip(others, noises[1:], strict=True):
        assert np.array_equal(other.vectors, first.vectors)
        assert other.privacy == first.privacy
        assert noise.calls == noises[0].calls


def test_the_features_follow_the_data():
    def released(ratings):
        return release(ratings, DomainSettings(dim=16, rows=2000, seed=0)).vectors

    popular = ratings_of({f"u{n}": range(5) for n in range(500)})
    scattered = ratings_of({f"u{n}": range(40 * n, 40 * n + 40) for n in range(500)})
    assert released(popular).sum(axis=1).mean() > 3 * released(scattered).sum(axis=1).mean() > 0


def test_noise_is_fresh_unless_seeded_and_a_seed_makes_it_unreleasable():
    ratings = ratings_of({"a": [1, 2]})
    fresh, again = (release(ratings, DomainSettings(**SMALL)) for _ in range(2))
    seeded, repeat, other_source = (
        release(ratings, DomainSettings(seed=3, **SMALL), key=key) for key in (1, 1, 2)
    )
    assert not np.array_equal(fresh.vectors, again.vectors)
    assert np.array_equal(seeded.vectors, repeat.vectors)
    assert not np.array_equal(seeded.vectors, other_source.vectors)
    assert fresh.privacy.releasable
    assert not seeded.privacy.releasable


def test_the_default_delta_does_not_count_the_users():
    many = ratings_of({f"u{n}": [1] for n in range(20_000)})
    default, fixed = (release(many, DomainSettings(delta=d, **SMALL)).privacy for d in (None, 1e-7))
    assert (default.delta, default.public) == (1e-8, ("the settings",))
    assert (fixed.delta, fixed.public) == (1e-7, ("the settings",))
