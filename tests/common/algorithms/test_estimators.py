import numpy as np
import pytest
from scipy.optimize import approx_fprime

from common.algorithms.empirical_bayes.popularity import Popularity
from common.algorithms.empirical_bayes.popularity_prior import PopularityPrior
from common.algorithms.empirical_bayes.shrinkage import Prior, shrink


def test_shrinkage_comes_close_to_the_posterior_that_knows_the_truth():
    random = np.random.default_rng(0)
    design = random.normal(size=(4000, 2))
    prior = design @ [0.2, -0.1]
    truth = prior + 0.3 * random.normal(size=4000)
    precision = random.uniform(1, 30, 4000)
    values = truth + random.normal(size=4000) / np.sqrt(precision)
    oracle = prior + (values - prior) * precision / (precision + 0.3**-2)
    found = shrink(values, precision, design, Prior(np.ones((1, 2)), std=0.5, std_width=1))
    assert np.abs(found - oracle).max() < 0.04


def test_with_no_evidence_shrinkage_returns_zero():
    prior = Prior(np.ones((1, 1)), std=0.3, std_width=1)
    assert not shrink(np.full(5, 1e6), np.zeros(5), np.ones((5, 1)), prior).any()


def test_popularity_is_recovered_from_choices():
    random = np.random.default_rng(0)
    truth = np.exp(random.normal(-2, 0.8, 30))
    popularity = Popularity(np.ones((30, 1)), guess=0.1)
    state = popularity.initial_state()
    for _ in range(10):
        offered = np.argsort(random.random((3000, 30)), axis=1)[:, :6]
        odds = np.column_stack([truth[offered], np.ones(3000)])
        kept = np.argmax(np.log(odds) + random.gumbel(size=odds.shape), axis=1)
        popularity.observe_choices(state, offered, (np.arange(6) == kept[:, None]).astype(float))
        popularity.update(state, iterations=4, one_rater=1e-4)
    assert state["popularity"] == pytest.approx(truth, rel=0.35)


def test_of_two_priors_the_one_that_made_the_values_wins():
    random, design = np.random.default_rng(0), np.ones((3000, 1))
    wide, faint = Prior(np.ones((1, 1)), 0.4), Prior(np.ones((1, 1)), 0.01)
    for true in (wide, faint):
        values = true.std * random.normal(size=3000) + 0.5 * random.normal(size=3000)
        both, alone = (
            shrink(values, np.full(3000, 4.0), design, *p) for p in [(wide, faint), [true]]
        )
        assert both == pytest.approx(alone, abs=1e-6)


def test_a_few_popular_items_are_found_in_a_long_catalogue():
    random, truth = np.random.default_rng(0), np.zeros(30_000)
    truth[:50] = 0.1
    popularity = Popularity(np.ones((len(truth), 1)), guess=5e-5)
    state = popularity.initial_state()
    popularity.observe_means(state, random.normal(truth, 0.005), variance=0.005**2, unit=1e-5)
    popularity.update(state, iterations=30, one_rater=1e-3)
    assert state["popularity"][:50] == pytest.approx(truth[:50], rel=0.3)
    assert state["popularity"][50:].sum() < 0.2 * truth.sum()


def test_an_item_that_a_small_cohort_missed_is_not_taken_for_unrated():
    random = np.random.default_rng(0)
    truth = np.exp(random.normal(-5, 1, 3000))
    counts = random.poisson(truth * 100)
    popularity = Popularity(np.ones((len(truth), 1)), guess=0.01)
    state = popularity.initial_state()
    popularity.observe_means(state, counts / 100, variance=1e-18, unit=1 / 100)
    popularity.update(state, iterations=30, one_rater=1e-3)
    missed = counts == 0
    assert state["popularity"][missed].mean() == pytest.approx(truth[missed].mean(), rel=0.25)


def test_the_popularity_priors_gradient_agrees_with_differences():
    random = np.random.default_rng(0)
    features = np.column_stack([random.normal(size=40), np.ones(40)])
    prior, steps = PopularityPrior(features, np.linspace(-8, 4, 64)), np.linspace(-8, 4, 64)
    likelihood = np.exp(-((steps - random.normal(-1, 2, (40, 1))) ** 2) / 4).astype(np.float32)
    fit = np.array([0.3, -0.5, 0.7, 0.1, 0.4])
    expected = approx_fprime(fit, lambda at: prior._log_marginal(at, likelihood)[0], 1e-3)
    assert prior._log_marginal(fit, likelihood)[1] == pytest.approx(expected, rel=0.02, abs=0.1)
