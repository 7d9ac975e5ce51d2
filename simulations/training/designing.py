"""From a run's settings to its experiment, its plan and its privacy statement."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from common.config.train import TrainConfig
from common.data.reader import read_dataset, read_ratings
from common.errors import InputError
from common.models.base import Centralised
from common.models.layout import USER_TABLE, Layout
from common.models.registry import build_model
from common.privacy.mechanisms import local_mechanism
from common.privacy.plan import Plan
from common.privacy.planning import make_plan
from common.privacy.statement import SEEDED, Statement
from common.randomness import public_seed
from simulations.experiment import Experiment
from simulations.splits import make_experiment

FILE_SETTINGS = ("data", "test", "items", "social")
IN_MEMORY = "<in memory>"
"""Stands in the settings for a frame, which has no path."""


@dataclass(frozen=True)
class Setup:
    """What was decided before the first round. `settings` have no choice left open."""

    settings: TrainConfig
    plan: Plan
    statement: Statement
    data: dict[str, Any]


def read_experiment(settings: TrainConfig, frames: Mapping[str, Any]) -> Experiment:
    sources = {key: frames.get(key, getattr(settings, key)) for key in FILE_SETTINGS}
    if lacking := [
        key for key, source in sources.items() if source is not None and str(source) == IN_MEMORY
    ]:
        raise InputError(f"the run's {lacking[0]} was a frame in memory: pass it again")
    dataset = read_dataset(
        sources["data"], settings, items=sources["items"], social=sources["social"]
    )
    test = None if sources["test"] is None else read_ratings(sources["test"], settings)
    return make_experiment(dataset, test, settings)


def read_again(setup: Setup, frames: Mapping[str, Any]) -> Experiment | None:
    """The experiment of an earlier run, from its files or `frames`. None if they have changed."""
    experiment = read_experiment(setup.settings, frames)
    return experiment if experiment.fingerprint() == setup.data["hash"] else None


def design(settings: TrainConfig, frames: Mapping[str, Any]) -> tuple[Experiment, Setup]:
    local_mechanism(settings.privacy)  # A bad name is refused before any download.
    experiment = read_experiment(settings, frames)
    has_graph = len(experiment.rows.trusters) > 0
    if settings.neighbours == "graph" and not has_graph:
        raise InputError("option neighbours='graph' needs trust edges: give --social")
    if settings.neighbours is None:
        choice = "graph" if has_graph and not settings.private else "prototypes"
        settings = settings.model_copy(update={"neighbours": choice})
    model = build_model(settings)
    layout = Layout.of(model, experiment.trained_features, experiment.roster)
    sizes = (experiment.roster, experiment.trained_items, layout.size)
    plan = make_plan(settings, *sizes, public_seed(settings.seed))
    if isinstance(model, Centralised):
        plan = plan.model_copy(update={"rounds": 0})
    data = experiment.facts | {
        "hash": experiment.fingerprint(),
        "users": experiment.roster,
        "items": experiment.trained_items,
    }
    return experiment, Setup(settings, plan, _statement(plan, experiment, layout), data)


def _statement(plan: Plan, experiment: Experiment, layout: Layout) -> Statement:
    unlisted = experiment.facts["items_from_ratings"]
    reasons = {
        SEEDED: plan.budget.guaranteed and plan.seed is not None,
        f"{unlisted:,} items of its catalogue were read off the ratings (give --items)": unlisted,
        "its scale was read off the ratings (give --scale)": not experiment.facts["scale_declared"],
        "its user table lists the users who had ratings": layout.shapes[USER_TABLE][0],
    }
    because = tuple(reason for reason, holds in reasons.items() if holds)
    return plan.statement(unreleasable_because=because)
