import json
import math

import pytest
from opacus.accountants import PRVAccountant
from scipy.stats import binom, norm

import coldframe
from common.privacy.accounting import GaussianSteps, central_epsilon, default_delta

MECHANISMS = ["laplace", "gaussian", "privunit", "response", "central"]


def _epsilon(privacy, noise, **options):
    return coldframe.epsilon(privacy, noise_multiplier=noise, **options)["epsilon"]


@pytest.mark.parametrize(
    ("privacy", "noise", "options", "known"),
    [
        ("laplace", 2, {"uploads": 1}, 0.99998),
        ("laplace", 2, {"uploads": 20}, 19.10554),
        ("laplace", 20, {"uploads": 100}, 4.22035),
        ("laplace", 0.5, {"uploads": 10}, 39.98996),
        ("gaussian", 8, {"uploads": 20}, 4.98331),
        ("response", 4, {"uploads": 50}, 18.93328),
        ("central", 1, {"rounds": 100, "sample_rate": 0.1}, 7.0466),
        ("central", 2, {"rounds": 41, "sample_rate": 1}, 18.14657),
    ],
)
def test_known_epsilons(privacy, noise, options, known):
    assert -0.001 <= _epsilon(privacy, noise, **options) - known <= 0.02


def test_gaussian_epsilon_solves_the_closed_form():
    epsilon, shift = _epsilon("gaussian", 3, uploads=4), 2 * math.sqrt(4) / 3
    near, far = (norm.cdf(side * shift / 2 - epsilon / shift) for side in (1, -1))
    assert near - math.exp(epsilon) * far == pytest.approx(1e-5, rel=1e-4)


def test_pure_composition_solves_the_binomial_sum():
    epsilon, truthful = _epsilon("privunit", 5, uploads=30), 1 / (1 + math.exp(-0.4))
    excess = (1 - math.exp(epsilon - 0.4 * (2 * count - 30)) for count in range(31))
    delta = sum(binom.pmf(count, 30, truthful) * max(0, e) for count, e in enumerate(excess))
    assert delta == pytest.approx(1e-5, rel=1e-3)


def test_rounding_in_long_compositions_never_lowers_epsilon():
    assert _epsilon("privunit", 20, uploads=10_000, delta=1e-12) >= 119.352  # the exact binomial


def test_noise_so_large_that_delta_covers_it_gives_epsilon_zero():
    assert _epsilon("central", 100, delta=1e-3, sample_rate=0.01, rounds=10) == 0


def test_subsampled_compositions_lie_within_the_error_of_opacus():
    peer = PRVAccountant()
    peer.history = [(1.3, 0.05, 150), (4.0, 0.5, 3)]
    found = central_epsilon([GaussianSteps(1.3, 150, 0.05), GaussianSteps(4.0, 3, 0.5)], 1e-6)
    assert -0.02 <= found - peer.get_epsilon(1e-6) <= 0.002


@pytest.mark.parametrize("privacy", MECHANISMS)
@pytest.mark.parametrize("target", [0.01, 1, 50, 1000])
def test_calibration_spends_the_budget_and_no_more(privacy, target):
    options = {"rounds": 20, "sample_rate": 0.2} if privacy == "central" else {"uploads": 3}
    answer = coldframe.epsilon(privacy, epsilon=target, **options)
    assert 0.98 * target <= answer["epsilon"] <= target
    assert _epsilon(privacy, answer["noise_multiplier"], **options) == answer["epsilon"]


@pytest.mark.parametrize("privacy", [*MECHANISMS, "paper", "none"])
def test_no_noise_is_no_guarantee(privacy):
    assert _epsilon(privacy, 0) is None


def test_sampling_does_not_amplify_a_local_mechanism():
    assert _epsilon("gaussian", 4, rounds=50, sample_rate=0.1) == _epsilon(
        "gaussian", 4, uploads=50
    )


@pytest.mark.parametrize("option", ["--epsilon", "--clip", "--delta"])
@pytest.mark.parametrize("value", ["nan", "inf", "0", "-1"])
def test_senseless_numbers_are_refused(cli, option, value):
    outcome = cli("train", option, value, "--dry-run")
    assert outcome.code == 2
    assert option[2:] in outcome.err


def test_the_command_goes_both_ways(cli):
    shared = ("epsilon", "--privacy", "laplace", "--uploads", 20)
    forward = json.loads(cli(*shared, "--noise-multiplier", 2, "--json").out)
    back = json.loads(cli(*shared, "--epsilon", forward["epsilon"], "--json").out)
    assert back["noise_multiplier"] == pytest.approx(2, rel=1e-3)
    assert (forward["delta"], forward["pure_epsilon"]) == (1e-5, 20)
    assert "no guarantee" in cli(*shared, "--noise-multiplier", 0).out


def test_delta_shrinks_with_many_users():
    assert (default_delta(943), default_delta(100_000)) == (1e-5, pytest.approx(1e-6))
