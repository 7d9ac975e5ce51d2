"""What an attack's successes come to, and what they prove about epsilon."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import betaincinv
from scipy.stats import rankdata

from common.arrays import Bools, Floats
from common.privacy.statement import rounded_up

NOTE = "Passing an audit proves nothing. A lower bound above the claim proves a fault."


def auc(scores: Floats, positive: Bools) -> float | None:
    """The chance that a positive outscores a negative; a tie counts as half."""
    count, others = int(positive.sum()), int((~positive).sum())
    if not count or not others:
        return None
    return float((rankdata(scores)[positive].mean() - (count + 1) / 2) / others)


def epsilon_lower_bound(
    true_positives: int, false_positives: int, trials: int, delta: float, confidence: float = 0.95
) -> float:
    """Bound epsilon from below, given `trials` on each side of a test fixed beforehand.

    Any (epsilon, delta) mechanism has TPR <= e^epsilon FPR + delta. Both rates get a one-sided
    Clopper-Pearson bound, each with half of the error allowed.
    """
    error = (1 - confidence) / 2
    if true_positives == 0 or false_positives == trials:
        return 0.0
    hit_rate = float(betaincinv(true_positives, trials - true_positives + 1, error))
    alarm_rate = float(betaincinv(false_positives + 1, trials - false_positives, 1 - error))
    return math.log(max(1.0, (hit_rate - delta) / alarm_rate))


def distinguishing_bound(
    scores: Floats, trials: int, delta: float, confidence: float = 0.95
) -> float:
    """The bound from an attack's scores [2, draws] with a canary and with its neighbour.

    The last `trials` draws count. The threshold is fixed beforehand, on the others.
    """

    def bound(drawn: Floats, threshold: float) -> float:
        hits, alarms = (drawn > threshold).sum(axis=1).tolist()
        return epsilon_lower_bound(hits, alarms, drawn.shape[1], delta, confidence)

    rehearsal, counted = scores[:, :-trials], scores[:, -trials:]
    tails = np.quantile(rehearsal[1], 1 - 0.5 ** np.arange(1, 12)).tolist()
    thresholds = [float(rehearsal.mean()), *tails]
    return bound(counted, max(thresholds, key=lambda threshold: bound(rehearsal, threshold)))


def overrun_claims(report: Mapping[str, Any]) -> list[str]:
    """The faults in an audit's report, at the run's own epsilon and at epsilon 1."""
    audited = {"the run's noise": report, "noise for epsilon 1": report.get("at_epsilon_1")}
    return [
        f"{name} leaks epsilon {found['epsilon_lower_bound']:.3g} or more, against a claim of "
        f"{rounded_up(found['epsilon_claimed'], 3)}"
        for name, found in audited.items()
        if found and found["epsilon_lower_bound"] > found["epsilon_claimed"]
    ]
