"""The small fixed suite on which the private algorithm's constants are profiled."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.synthetic import sparse_dataset
from client.cohort import Cohort
from common.algorithms.base import Aggregate
from common.algorithms.empirical_bayes.priors import PRIORS, Priors
from common.algorithms.local_data import NodeData
from common.algorithms.planning import make_plan
from common.arrays import Floats, Ints
from common.config.reading import ReadSettings
from common.config.train import TrainConfig
from common.data.demo import demo_dataset
from common.data.reader import read_dataset
from common.data.tables import Dataset
from common.privacy.plan import Plan
from common.randomness import public_seed
from common.requests import Request
from server.strategy import Hosting, MetaStrategy
from simulations.evaluation import Scorer
from simulations.experiment import Experiment, Part
from simulations.splits import make_experiment


def _movielens() -> Dataset:
    folder = Path(os.environ["COLDFRAME_DATA"]) / "ml-100k"
    return read_dataset(folder / "u1.base", ReadSettings(), items=folder / "u.item")


def _patternless() -> Dataset:
    data = sparse_dataset(500, 500, draws=25)
    stars = np.random.default_rng(0).integers(2, 6, len(data.ratings)).astype(float)
    return replace(data, ratings=replace(data.ratings, values=stars))


DATA: dict[str, Callable[[], Dataset]] = {
    "ML-100K": _movielens,
    "synthetic dense": lambda: demo_dataset(1500, 40, 20),
    "synthetic long tail": lambda: sparse_dataset(500, 2000, draws=25),
    "synthetic short histories": lambda: sparse_dataset(3000, 600, draws=5, skew=0),
    "synthetic mostly unrated": lambda: sparse_dataset(600, 5000, draws=30, rated=100, skew=0),
    "synthetic patternless": _patternless,
}


@dataclass(frozen=True)
class Case:
    """A data set and a budget. Without an epsilon there is no noise."""

    data: str
    privacy: str
    epsilon: float | None
    options: tuple[tuple[str, Any], ...] = ()

    def __str__(self) -> str:
        return f"{self.data}, {self.privacy}, {self.epsilon or 'no noise'}"

    def settings(self, seed: int) -> TrainConfig:
        noise = {"epsilon": self.epsilon} if self.epsilon else {"noise_multiplier": 0}
        fixed = {"neighbours": "prototypes", "dim": 12} | dict(self.options)
        return TrainConfig.build({"privacy": self.privacy, "seed": seed} | noise | fixed)


SUITE = (
    Case("ML-100K", "response", 8),
    Case("ML-100K", "central", 1),
    Case("ML-100K", "central", None),
    Case("synthetic dense", "laplace", 8),
    Case("synthetic dense", "response", 20),
    Case("synthetic dense", "central", 8),
    Case("synthetic dense", "laplace", 1000),
    Case("synthetic long tail", "gaussian", 30),
    Case("synthetic long tail", "laplace", 300),
    Case("synthetic long tail", "central", None),
    Case("synthetic short histories", "laplace", 1000),
    Case("synthetic short histories", "central", 8),
    Case("synthetic mostly unrated", "central", 8),
    Case("synthetic patternless", "gaussian", 30),
)


@contextmanager
def changed(**values: Any) -> Iterator[None]:
    """Give some constants other values, in this process and for the length of the block."""
    with mock.patch.dict(vars(PRIORS), vars(Priors(**values))):
        yield


@cache
def prepared(data: str, seed: int) -> tuple[Experiment, NodeData, Scorer]:
    """Keep for validation a fifth of the ratings, and all those of the last tenth of the items."""
    settings = TrainConfig.build({"split": "none", "validation_share": 0.2, "split_seed": seed})
    experiment = make_experiment(DATA[data](), None, settings)
    experiment = replace(experiment, trained_items=experiment.trained_items * 9 // 10)
    experiment.rows.parts[experiment.rows.items >= experiment.trained_items] = Part.VALIDATION
    histories = experiment.training_histories()
    node = NodeData(histories, experiment.trained_features)
    return experiment, node, Scorer(experiment, Part.VALIDATION, histories)


def plan_of(case: Case, seed: int) -> Plan:
    """Plan a case, with noise that depends on the seed alone so that runs are paired."""
    experiment = prepared(case.data, seed)[0]
    sizes = experiment.roster, experiment.trained_items, 0
    plan = make_plan(case.settings(seed), *sizes, public_seed(seed))
    return plan.model_copy(update={"noise_key": ""})


def aggregate_of(
    node: NodeData, request: Request, arrays: dict[str, Floats], users: Ints
) -> Aggregate:
    """Return what the server learns from these users, without sending any message."""
    plan, cohort = request.plan, Cohort(node, request, arrays | {"users": users})
    sent, _ = cohort.upload(plan.noise(request.round, 0), may_sum_noise=True)
    if plan.sample_size:
        return Aggregate(request, sent, len(users), users)
    total = plan.aggregated(sent, plan.noise(request.round, "aggregator"))
    return Aggregate(request, total / len(users), len(users))


def trained(settings: TrainConfig, plan: Plan, node: NodeData) -> MetaStrategy:
    """Run a plan's rounds on one node."""
    strategy = MetaStrategy(settings, plan, node.features, Hosting([], np.arange(plan.users)))
    for number in range(plan.rounds):
        users = plan.draw_cohort(number)
        strategy.optimiser.step(aggregate_of(node, *strategy.request(number), users))
    return strategy


def validation_rmse(case: Case, seed: int, plan: Plan) -> float:
    _, node, scorer = prepared(case.data, seed)
    strategy = trained(case.settings(seed), plan, node)
    return scorer.rmse(strategy.model, strategy.layout.views(strategy.optimiser.model()))
