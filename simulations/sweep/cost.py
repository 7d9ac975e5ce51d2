"""What all of a sweep's runs together would cost one user, were every result published."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import reduce
from typing import Any

from common.plugins import is_plugin
from common.privacy.accounting import composed_epsilon
from common.privacy.budget import Budget
from common.privacy.mechanisms.additive import SENSITIVITY
from common.privacy.statement import Statement
from common.storage import read_json
from common.transfer.feature_set import FeatureSet
from simulations.sweep.trial import StudyFolder

# Past this epsilon for one step, its loss distribution is too wide to hold.
_WIDEST_STEP = 40.0
_GRID_POINTS = 5000

Charge = tuple[Statement, Budget | None]
"""One run's guarantee, and its mechanism if that is known."""


def study_cost(study: StudyFolder, task: str) -> dict[str, Any]:
    """Counts every attempt that was planned, also those that failed or were cut short."""
    charges = _training_charges(study) if task == "train" else _release_charges(study)
    covered = [charge for charge in charges if charge[0].epsilon is not None]
    local = [charge for charge in covered if charge[0].trust == "local"]
    return {
        "unit": "run" if task == "train" else "release",
        "all": compose(covered) if covered else None,
        "local": compose(local) if 0 < len(local) < len(covered) else None,
        "trust": "local" if len(local) == len(covered) else "central",
        "without_guarantee": len(charges) - len(covered),
        "declared": any(statement.declared_by_plugin for statement, _ in covered),
    }


def _training_charges(study: StudyFolder) -> list[Charge]:
    folders = (study.path / "trials", study.abandoned)
    paths = sorted(path for folder in folders for path in folder.glob("*/private/plan.json"))
    plans = (read_json(path) for path in paths)
    return [(Statement(**plan["privacy"]), Budget(**plan["plan"]["budget"])) for plan in plans]


def _release_charges(study: StudyFolder) -> list[Charge]:
    """Trials that share a release pay for it once. A private one is a single Gaussian."""
    from dp_accounting import get_sigma_gaussian

    paths = sorted(study.path.glob("trials/*/release/*.features"))
    releases = {hash(one.vectors.tobytes()): one.privacy for one in map(FeatureSet.load, paths)}
    charges: list[Charge] = []
    for stated in releases.values():
        budget = None
        if stated.epsilon and stated.delta and stated.epsilon < _WIDEST_STEP:
            noise = 0.9999 * get_sigma_gaussian(stated.epsilon, stated.delta)
            budget = Budget(privacy="central", noise_multiplier=noise, steps=1, delta=stated.delta)
        charges.append((stated, budget))
    return charges


def compose(charges: Sequence[Charge]) -> dict[str, Any]:
    """An upper bound: exact composition where the mechanism is known, and a sum for the rest.

    A local guarantee holds between any two data sets of a user, so it holds between central's
    neighbours too, and the two compose under central's terms.
    """
    exact: Counter[Budget] = Counter()
    epsilon = delta = exact_sum = pure_sum = 0.0
    for statement, budget in charges:
        assert statement.epsilon is not None
        step = statement.epsilon_per_upload or statement.epsilon
        if budget and step <= _WIDEST_STEP and not is_plugin(budget.privacy):
            exact[budget] += 1
            exact_sum += statement.epsilon
            pure_sum += statement.pure_epsilon or math.inf
        else:
            epsilon, delta = epsilon + statement.epsilon, delta + (statement.delta or 0)
    if exact:
        least_delta = min(budget.delta for budget in exact)
        steps = sum(budget.steps * count for budget, count in exact.items())
        interval = max(exact_sum / _GRID_POINTS / math.sqrt(steps), 1e-4)
        losses = (_loss(b, interval).self_compose(b.steps * count) for b, count in exact.items())
        found = composed_epsilon(
            reduce(lambda one, two: one.compose(two), losses), steps, least_delta
        )
        if not math.isfinite(found):  # A delta too small for the grid's truncated tails.
            found, least_delta = exact_sum, sum(b.delta * count for b, count in exact.items())
        epsilon, delta = epsilon + min(found, pure_sum), delta + least_delta
    return {"count": len(charges), "epsilon": epsilon, "delta": delta}


def _loss(budget: Budget, interval: float) -> Any:
    """The privacy loss distribution of one step, rounded against us."""
    from dp_accounting.pld import common
    from dp_accounting.pld import privacy_loss_distribution as losses

    grid = {"value_discretization_interval": interval}
    if budget.mechanism is None:
        rate = budget.sample_rate
        return losses.from_gaussian_mechanism(budget.noise_multiplier, sampling_prob=rate, **grid)
    if budget.privacy == "gaussian":
        return losses.from_gaussian_mechanism(budget.noise_multiplier, SENSITIVITY, **grid)
    if budget.privacy == "laplace":
        return losses.from_laplace_mechanism(budget.noise_multiplier, SENSITIVITY, **grid)
    pure = budget.mechanism.pure_epsilon(budget.noise_multiplier)
    return losses.from_privacy_parameters(common.DifferentialPrivacyParameters(pure, 0), **grid)
