import numpy as np
import pytest

from server.popularity import Popularity
from server.shrinkage import Prior, shrink


def test_shrinkage_comes_close_to_the_posterior_that_knows_the_truth():
    random = np.random.default_rng(0)
    design = random.normal(size=(4000, 2))
    prior = design @ [0.2, -0.1]
    truth = prior + 0.3 * random.normal(size=4000)
    precision = random.uniform(1, 30, 4000)
    values = truth + random.normal(size=4000) / np.sqrt(precision)
    oracle = prior + (values - prior) * precision / (precision + 0.3**-2)
    found = shrink(values, precision, design, Prior(np.ones((1, 2)), spread=0.5, doubt=1))
    assert np.abs(found - oracle).max() < 0.04


def test_with_no_evidence_shrinkage_returns_zero():
    prior = Prior(np.ones((1, 1)), spread=0.3, doubt=1)
    assert not shrink(np.full(5, 1e6), np.zeros(5), np.ones((5, 1)), prior).any()


def test_popularity_is_recovered_from_choices():
    random = np.random.default_rng(0)
    truth = np.exp(random.normal(-2, 0.8, 30))
    popularity = Popularity(np.ones((30, 1)), usual=0.1)
    state = popularity.initial_state()
    for _ in range(10):
        offered = np.argsort(random.random((3000, 30)), axis=1)[:, :6]
        odds = np.column_stack([truth[offered], np.ones(3000)])
        kept = np.argmax(np.log(odds) + random.gumbel(size=odds.shape), axis=1)
        popularity.hear_choices(state, offered, (np.arange(6) == kept[:, None]).astype(float))
        popularity.update(state, iterations=4, one_rater=1e-4)
    assert state["popularity"] == pytest.approx(truth, rel=0.35)
