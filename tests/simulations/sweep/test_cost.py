"""A sweep's composed epsilon, against answers worked out another way."""

import math

import numpy as np
import pytest
from scipy import optimize, stats

from common.config.privacy import BudgetSettings
from common.privacy.budget import Budget
from simulations.sweep.cost import compose

DELTA = 1e-5


def charge(privacy, steps=1, sample_rate=1, **budget):
    made = Budget.of(BudgetSettings(privacy=privacy, **budget), steps, DELTA, sample_rate)
    return made.statement(), made.event()


def gaussian_delta(epsilon, mu):
    """Balle and Wang (2018), theorem 8."""
    tail = np.exp(epsilon + stats.norm.logcdf(-epsilon / mu - mu / 2))
    return stats.norm.cdf(-epsilon / mu + mu / 2) - tail


def test_local_and_central_gaussians_compose_to_one_gaussian():
    charges = [charge("gaussian", 2, noise_multiplier=4)] * 3
    charges += [charge("central", 5, noise_multiplier=2)] * 2
    mu = math.sqrt(3 * 2 * (2 / 4) ** 2 + 2 * 5 * (1 / 2) ** 2)
    exact = optimize.brentq(lambda epsilon: gaussian_delta(epsilon, mu) - DELTA, 0, 100)
    found = compose(charges)
    assert exact <= found["epsilon"] <= 1.005 * exact
    assert (found["count"], found["delta"]) == (5, DELTA)


def test_randomised_response_composes_with_a_gaussian_as_a_binomial_mixture():
    count, (_, event) = 40, (one := charge("response", epsilon=0.5))
    pure = event.per_step
    truthful = np.arange(count + 1)
    chances = stats.binom.pmf(truthful, count, 1 / (1 + math.exp(-pure)))
    losses = pure * (2 * truthful - count)
    exact = optimize.brentq(lambda e: chances @ gaussian_delta(e - losses, 1) - DELTA, 0, 100)
    found = compose([one] * count + [charge("central", noise_multiplier=1)])["epsilon"]
    assert exact <= found <= 1.01 * exact


@pytest.mark.parametrize(
    ("privacy", "steps", "rate"),
    [("laplace", 3, 1), ("privunit", 2, 1), ("gaussian", 1, 1), ("central", 20, 0.3)],
)
def test_runs_cost_what_one_run_with_all_their_steps_would(privacy, steps, rate):
    one = charge(privacy, steps, rate, noise_multiplier=1.5)
    longer, _ = charge(privacy, 4 * steps, rate, noise_multiplier=1.5)
    assert compose([one] * 4)["epsilon"] == pytest.approx(longer.epsilon, rel=0.01)


def test_pure_runs_never_cost_more_than_their_sum():
    charges = [charge("response", epsilon=epsilon) for epsilon in (1, 2, 4, 8)]
    assert 14.99 < compose(charges)["epsilon"] <= sum(one.pure_epsilon for one, _ in charges)


def test_a_thousand_runs_stay_a_bound():
    found = compose([charge("gaussian", noise_multiplier=1)] * 1000)["epsilon"]
    mu = 2 * math.sqrt(1000)
    assert gaussian_delta(found, mu) <= DELTA < gaussian_delta(0.98 * found, mu)


def test_what_cannot_be_composed_exactly_is_added_with_its_delta():
    huge, small = charge("gaussian", epsilon=1000), charge("laplace", epsilon=1)
    found = compose([huge, small, (small[0], None)])
    assert found["epsilon"] == pytest.approx(huge[0].epsilon + 2, abs=0.01)
    assert found["delta"] == pytest.approx(3 * DELTA)
