"""The private algorithm's parts, on ratings whose biases and popularity are known."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch

from benchmarks.priors_suite import aggregate_of, changed, trained
from common.algorithms.empirical_bayes.history import mean_history
from common.algorithms.empirical_bayes.measurements import user_information
from common.algorithms.empirical_bayes.precision import sampled_candidates, whole_candidate
from common.algorithms.empirical_bayes.priors import PRIORS
from common.algorithms.local_data import NodeData
from common.algorithms.planning import make_plan
from common.algorithms.sampled_sign import decode, sign_of_largest
from common.config.train import TrainConfig
from common.data.histories import Histories
from common.models.base import USUAL_RATING
from common.models.layout import ENCODER, ITEM_TABLE
from common.updates import Block, Updates

WHOLE_L2 = {"privacy": "gaussian", "noise_multiplier": 0.3}
WHOLE_L1 = {"privacy": "laplace", "upload": "whole", "noise_multiplier": 0.04}
SAMPLED = {"privacy": "response", "epsilon": 6, "uploads": 1, "sample_size": 5}
each_shape = pytest.mark.parametrize(
    "shape", [WHOLE_L2, WHOLE_L1, SAMPLED], ids=["whole L2", "whole L1", "sampled"]
)


@dataclass
class Truth:
    """Ratings that are an item's bias and a residual of the deviation that Eq. 3 assumes."""

    users: int = 6000
    items: int = 150
    history: int = 30
    bias_std: float = 0.3
    popularity_std: float = 0.0

    def __post_init__(self):
        random = np.random.default_rng(0)
        self.biases = self.bias_std * random.normal(size=self.items)
        self.biases -= self.biases.mean()
        appeal = np.exp(self.popularity_std * random.normal(size=self.items))
        rated = random.random((self.users, self.items)) < self.history * appeal / appeal.sum()
        owners, items = np.nonzero(rated)
        residuals = random.normal(size=len(items)) / PRIORS.bias_slope
        ratings = (USUAL_RATING + self.biases[items] + residuals).astype(np.float32)
        histories = Histories.build(np.arange(self.users), owners, items, ratings)
        self.node = NodeData(histories, np.ones((self.items, 1), np.float32))
        self.raters = rated.sum(axis=0)

    def plan(self, **options):
        fixed = {"seed": 0, "neighbours": "none", "dim": 2, "factors": 0}
        settings = TrainConfig.build(fixed | options)
        return settings, make_plan(settings, self.users, self.items, 0, 0)

    def train(self, **options):
        return trained(*self.plan(**options), self.node)

    def measure_from_zero(self, **options):
        """A further round's measurement, with popularity learned and the biases put back."""
        strategy = self.train(**options)
        request, arrays = strategy.request(99)
        for name in (ITEM_TABLE, ENCODER):
            strategy.layout.views(arrays["parameters"])[name][:] = 0
        aggregate = aggregate_of(self.node, request, arrays, np.arange(self.users))
        table, _ = strategy.optimiser.measure(aggregate)
        return table.score[:, 0] / table.precision[:, 0], table.precision[:, 0], strategy


def centred(values):
    return values - values.mean()


@each_shape
def test_a_newton_step_goes_about_the_whole_way_to_the_truth(shape):
    truth = Truth()
    steps, _, _ = truth.measure_from_zero(**shape)
    assert np.polyfit(truth.biases, steps, 1)[0] == pytest.approx(1, abs=0.2)


@each_shape
def test_a_step_has_the_variance_that_is_claimed_for_it(shape):
    steps, precision, strategy = Truth(bias_std=0).measure_from_zero(**shape)
    variance = 1 / precision
    if not strategy.plan.sample_size:
        information = user_information(strategy.plan, strategy.optimiser.state)[:, 0]
        variance += 1 / (strategy.plan.users * information)
    assert np.mean(steps**2 / variance) == pytest.approx(1, abs=0.3)


def test_with_no_noise_a_step_errs_by_the_users_information():
    truth = Truth(bias_std=0, popularity_std=0.5)
    steps, _, strategy = truth.measure_from_zero(privacy="central", noise_multiplier=0)
    information = user_information(strategy.plan, strategy.optimiser.state)[:, 0]
    assert np.mean(steps**2 * truth.users * information) == pytest.approx(1, abs=0.3)


@each_shape
def test_shrinkage_beats_both_the_raw_average_and_the_start(shape):
    truth = Truth(users=1500)
    state = truth.train(**shape).optimiser.state
    raw, shrunk = state["evidence"][:, 0] / state["precision"][:, 0], state["table"][:, 0]
    errors = [centred(found - truth.biases).std() for found in (shrunk, raw, 0)]
    assert errors[0] < 0.9 * min(errors[1:])


@each_shape
def test_popularity_follows_the_raters(shape):
    truth = Truth(history=15, popularity_std=0.8)
    popularity = truth.train(**shape).optimiser.state["popularity"]
    assert np.corrcoef(popularity, truth.raters)[0, 1] > 0.9


@each_shape
@pytest.mark.parametrize("history", [10, 35])
def test_the_length_of_a_history_is_found_though_the_guess_is_90(shape, history):
    strategy = Truth(users=12_000, items=300, history=history).train(**shape)
    assert mean_history(strategy.plan, strategy.optimiser.state) == pytest.approx(history, rel=0.3)


@each_shape
def test_the_planner_predicts_the_precision_that_a_run_reaches(shape):
    truth = Truth(history=45)
    with changed(popularity_skew=1.0):  # These items are equally popular.
        strategy = truth.train(**shape)
        plan, state = strategy.plan, strategy.optimiser.state
        sizes = plan.budget, truth.users, truth.items
        (candidate,) = (
            sampled_candidates(*sizes, plan.sample_size)
            if plan.sample_size
            else [whole_candidate(*sizes)]
        )
    errors = state["evidence"][:, 0] / state["precision"][:, 0] - truth.biases
    # The planner takes the slope to be 1, which is less than it is.
    assert 0.8 < 1 / errors.var() / candidate.net_precision(0) < 2.2


@pytest.mark.parametrize("privacy", ["response", "laplace"])
def test_decoded_signs_are_calibrated(privacy):
    random, odds, users = np.random.default_rng(0), np.array([0.05, 0.2, 0.75]), 200_000
    _, plan = Truth(users=10).plan(privacy=privacy, epsilon=3, upload="sampled", sample_size=3)
    kept = random.choice(4, users, p=np.append(odds, 1) / (1 + odds.sum()))
    signs = (np.eye(4)[kept, :3] * random.choice([-1, 1], (users, 1))).astype(np.float32)
    budget = plan.budget
    reports = budget.mechanism.randomise(signs.copy(), budget.noise_multiplier, plan.noise(0, 0))
    found = decode(plan, reports, np.tile(odds, (users, 1)))
    assert found.chosen.mean(axis=0) == pytest.approx(np.abs(signs).mean(axis=0), rel=0.04)
    # A posterior mean is uncorrelated with its own error.
    squares = (found.expected**2).mean(axis=0)
    assert (found.expected * signs).mean(axis=0) == pytest.approx(squares, rel=0.1)


def test_only_the_sign_of_the_largest_offered_entry_is_kept():
    gradients = torch.tensor([[9.0, -2, 1, 0], [0, 5, 0, 5], [1, 0, 3, -7]])
    offered, strata = torch.tensor([[1, 2], [0, 2], [0, 2]]), torch.tensor([0, 0, 1, 1])
    kept = sign_of_largest(Updates(4, [Block.dense(0, gradients)]), offered, strata, clip=0.5)
    assert kept.vectors().tolist() == [[-0.5, 0], [0, 0], [0, 0.5]]
