"""What all of a sweep's runs together would cost one user, were every result published."""

from collections.abc import Sequence
from typing import Any

from common.privacy import accounting
from common.privacy.accounting import WIDEST_STEP, Declared, Event, GaussianSteps
from common.privacy.budget import Budget
from common.privacy.statement import Statement
from common.privacy.trust.central import Central
from common.privacy.trust.local import Local
from common.storage import read_json
from common.transfer.feature_set import FeatureSet
from simulations.sweep.trial import StudyFolder

Charge = tuple[Statement, Event | None]
"""One run's guarantee, and what it is a guarantee of."""


def study_cost(study: StudyFolder, task: str) -> dict[str, Any]:
    """Counts every attempt that was planned, also those that failed or were cut short."""
    charges = _training_charges(study) if task == "train" else _release_charges(study)
    covered = [charge for charge in charges if charge[0].epsilon is not None]
    local = [charge for charge in covered if charge[0].trust == Local.LABEL]
    return {
        "unit": "run" if task == "train" else "release",
        "all": compose(covered) if covered else None,
        "local": compose(local) if 0 < len(local) < len(covered) else None,
        "trust": Local.LABEL if len(local) == len(covered) else Central.assumptions.label,
        "without_guarantee": len(charges) - len(covered),
        "declared": any(statement.declared_by_plugin for statement, _ in covered),
    }


def _training_charges(study: StudyFolder) -> list[Charge]:
    folders = (study.path / "trials", study.abandoned)
    paths = [path for folder in folders for path in folder.glob("*/private/plan.json")]
    distinct = {path.read_bytes(): path for path in (*paths, *study.attempts.glob("[!.]*.json"))}
    plans = (read_json(distinct[content]) for content in sorted(distinct))
    return [
        _charge(Statement(**plan["privacy"]), Budget(**plan["plan"]["budget"])) for plan in plans
    ]


def _charge(statement: Statement, budget: Budget) -> Charge:
    """A plug-in's epsilon is taken from its statement, so that its code need not run here."""
    return statement, None if statement.declared_by_plugin else budget.event()


def _release_charges(study: StudyFolder) -> list[Charge]:
    """Trials that share a release pay for it once. A private one is a single Gaussian."""
    from dp_accounting import get_sigma_gaussian

    patterns = ("trials/*/release/[!.]*.features", "private/releases/[!.]*.features")
    paths = sorted(path for pattern in patterns for path in study.path.glob(pattern))
    releases = {hash(one.vectors.tobytes()): one.privacy for one in map(FeatureSet.load, paths)}
    charges: list[Charge] = []
    for stated in releases.values():
        event = None
        if stated.epsilon and stated.delta and stated.epsilon < WIDEST_STEP:
            noise = 0.9999 * get_sigma_gaussian(stated.epsilon, stated.delta)
            event = GaussianSteps(noise, 1)
        charges.append((stated, event))
    return charges


def compose(charges: Sequence[Charge]) -> dict[str, Any]:
    """An upper bound: exact composition where the mechanism is known, and a sum for the rest.

    A local guarantee holds between any two data sets of a user, so it holds between central's
    neighbours too, and the two compose under central's terms.
    """
    spent = [
        (event or Declared(statement.epsilon or 0), statement.delta or 0)
        for statement, event in charges
    ]
    epsilon, delta = accounting.compose(spent)
    return {"count": len(charges), "epsilon": epsilon, "delta": delta}
