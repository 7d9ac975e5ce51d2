import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from common.privacy.budget import Budget
from common.privacy.mechanisms import MECHANISMS
from common.privacy.safe_noise import GRID, SafeNoise, SafePlan, on_grid

# The noise cannot be seeded, so each test is set to fail by chance about once in a billion runs.
RARE = 1e-9


@pytest.mark.parametrize(("method", "law"), [("laplace", stats.laplace), ("gaussian", stats.norm)])
def test_noise_follows_its_law_on_a_grid_that_ignores_the_input(method, law):
    noised = getattr(SafeNoise(), method)(np.full((100, 200), 0.3), 2.0)
    assert stats.kstest(noised.ravel(), law(0.3, 2.0).cdf).pvalue > RARE
    assert noised.std() == pytest.approx(law(0, 2.0).std(), rel=0.05)
    assert np.all(noised / GRID % 1 == 0)


@given(arrays(np.float32, 8, elements=st.floats(-1, 1, width=32)))
def test_the_grid_never_lengthens_a_vector(vector):
    rounded = on_grid(vector) * GRID
    assert np.all(np.abs(rounded) <= np.abs(vector))
    assert np.all(np.abs(rounded - vector) < GRID)


def test_uniform_draws_are_uniform():
    assert stats.kstest(SafeNoise().uniform(20_000), "uniform").pvalue > RARE
    assert stats.chisquare(np.bincount(SafeNoise().integers(7, 7000), minlength=7)).pvalue > RARE


def test_summed_noise_is_refused():
    with pytest.raises(ValueError, match="never summed"):
        SafeNoise().laplace(np.zeros(3), 1.0, draws=2)


@pytest.mark.parametrize("name", [name for name in MECHANISMS if MECHANISMS[name].has_safe_sampler])
def test_mechanisms_have_their_stated_variance(name):
    mechanism = MECHANISMS[name]()
    sent = mechanism.randomise(np.zeros((8000, 4), np.float32), 2.0, SafeNoise())
    assert sent.dtype == np.float32
    assert sent.var() == pytest.approx(mechanism.variance(2.0, 4), rel=0.08)


def test_the_aggregator_noises_and_samples_safely():
    budget = Budget(privacy="central", noise_multiplier=1, steps=1, delta=1e-5, sample_rate=0.25)
    sizes = {"users": 10_000, "rounds": 1, "rounds_per_pass": 1}
    plan = SafePlan(budget=budget, clip=1, trains="all", public_seed=0, **sizes)
    assert stats.binomtest(len(plan.draw_cohort(0)), 10_000, 0.25).pvalue > RARE
    noised = plan.aggregated(np.full(50, 0.1), plan.noise(0, "aggregator"))
    assert np.all(noised / GRID % 1 == 0)
    assert noised.std() > 0.3
