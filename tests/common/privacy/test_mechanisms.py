import math

import numpy as np
import pytest
from scipy import stats

from common.privacy.mechanisms import MECHANISMS
from common.privacy.mechanisms.privunit import best_cap
from common.privacy.noise import Noise


def _noise(seed=0):
    return Noise(np.random.default_rng(seed))


@pytest.mark.parametrize("name", ["laplace", "gaussian", "privunit"])
@pytest.mark.parametrize("vector", [[0.6, 0, -0.4, 0, 0, 0], [0.1, 0, 0, 0, 0, 0.2], [0] * 6])
def test_reports_are_unbiased_with_the_declared_variance(name, vector):
    mechanism, vector = MECHANISMS[name](), np.array(vector, dtype=np.float32)
    reports = mechanism.randomise(np.tile(vector, (40_000, 1)), 0.5, _noise())
    variance = mechanism.variance(0.5, 6)
    np.testing.assert_allclose(reports.mean(axis=0), vector, atol=0.025)
    assert reports[:, 3].var() == pytest.approx(variance, rel=0.05)


@pytest.mark.parametrize("users", [1, 2, 9])
@pytest.mark.parametrize(("name", "peer"), [("laplace", stats.laplace), ("gaussian", stats.norm)])
def test_the_summed_draw_is_distributed_as_separate_draws(name, peer, users):
    summed = MECHANISMS[name]().randomise_sum(
        np.zeros(60_000, dtype=np.float32), users, 0.7, _noise()
    )
    separate = peer.rvs(scale=0.7, size=(users, 60_000), random_state=1).sum(axis=0)
    assert stats.ks_2samp(summed, separate).pvalue > 0.001
    assert stats.kurtosis(summed) == pytest.approx(stats.kurtosis(separate), abs=0.4)


def test_privunit_has_the_published_optimum_and_exactly_its_epsilon():
    cap = best_cap(8.0)
    mass = math.exp(cap.log_mass)
    assert (cap.chance, mass) == pytest.approx((0.9010, 0.003045), rel=2e-3)
    assert math.log(cap.chance / mass * (1 - mass) / (1 - cap.chance)) == pytest.approx(8)


def test_response_gives_the_true_outcome_e_to_the_epsilon_times_the_chance_of_each_other():
    vectors = np.tile(np.array([0.1, -0.7], dtype=np.float32), (200_000, 1))
    reports = MECHANISMS["response"]().randomise(vectors, 2.0, _noise())
    outcomes, counts = np.unique(reports, axis=0, return_counts=True)
    expected = np.where((outcomes == [0, -1]).all(axis=1), math.e, 1) / (math.e + 4)
    assert len(outcomes) == 5
    np.testing.assert_allclose(counts / 200_000, expected, atol=0.004)
    assert not np.signbit(reports[reports == 0]).any()


def test_laplace_evidence_is_the_likelihood_ratio():
    reports = np.array([[-1.4, 0.2, 0.8]])
    plus, minus = MECHANISMS["laplace"]().evidence(reports, 0.3)
    for found, centre in ((plus, 1), (minus, -1)):
        ratio = stats.laplace.logpdf(reports, centre, 0.3) - stats.laplace.logpdf(reports, 0, 0.3)
        np.testing.assert_allclose(found, ratio)
