"""A run's plan, as an object that is also its own description."""

from typing import Self

from common.algorithms import algorithm_class
from common.models.registry import build_model
from common.privacy.statement import Statement
from simulations.training.designing import Setup
from simulations.training.table import describe_plan


class TrainingPlan(str):
    """What a run would do and promise. It is a `str`: the text that `--dry-run` prints.

    Attributes:
        rounds: The number of rounds. A run with no guarantee may stop earlier.
        uploads: The most uploads by one user.
        users: The number of users who train.
        noise_multiplier: The scale of the noise, divided by the clip norm.
        clip: The clip norm of the first round.
        epsilon: One user's total over the whole run, or None for no guarantee.
        delta: The delta that goes with `epsilon`, or None.
        trains: Which parameters train, in words.
        privacy: The whole privacy `Statement`.
    """

    rounds: int
    uploads: int
    users: int
    noise_multiplier: float
    clip: float
    epsilon: float | None
    delta: float | None
    trains: str
    privacy: Statement

    @classmethod
    def _of(cls, setup: Setup) -> Self:
        plan, statement = setup.plan, setup.statement
        trains = algorithm_class(plan.trains).describe(plan, build_model(setup.settings))
        self = cls(describe_plan(plan, trains, statement, setup.data))
        self.rounds, self.users, self.clip, self.trains = plan.rounds, plan.users, plan.clip, trains
        self.uploads = min(plan.budget.steps, plan.rounds)
        self.noise_multiplier = plan.budget.noise_multiplier
        self.epsilon, self.delta, self.privacy = statement.epsilon, statement.delta, statement
        return self

    def __repr__(self) -> str:
        return str(self)
