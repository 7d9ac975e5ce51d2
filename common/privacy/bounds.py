"""Empirical lower bounds on epsilon, and the AUC, from a membership attack's scores."""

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
    """The area under the ROC curve: the chance that a positive outscores a negative.

    A tie counts as half. Returns None if either class is empty.
    """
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
    least_tpr = float(betaincinv(true_positives, trials - true_positives + 1, error))
    most_fpr = float(betaincinv(false_positives + 1, trials - false_positives, 1 - error))
    return math.log(max(1.0, (least_tpr - delta) / most_fpr))


def distinguishing_bound(
    scores: Floats, trials: int, delta: float, confidence: float = 0.95
) -> float:
    """Bound epsilon from below by an attack's scores [2, draws], with a canary and its neighbour.

    Only the last `trials` draws count. The threshold is fixed beforehand, on the others.
    """

    def bound(drawn: Floats, threshold: float) -> float:
        hits, alarms = (drawn > threshold).sum(axis=1).tolist()
        return epsilon_lower_bound(hits, alarms, drawn.shape[1], delta, confidence)

    calibration, counted = scores[:, :-trials], scores[:, -trials:]
    tails = np.quantile(calibration[1], 1 - 0.5 ** np.arange(1, 12)).tolist()
    thresholds = [float(calibration.mean()), *tails]
    return bound(counted, max(thresholds, key=lambda threshold: bound(calibration, threshold)))


def overrun_claims(report: Mapping[str, Any]) -> list[str]:
    """Describe each lower bound in an audit's report that exceeds the epsilon claimed.

    A report has one at the run's own epsilon, and may have one at epsilon 1.
    """
    audited = {"the run's noise": report, "noise for epsilon 1": report.get("at_epsilon_1")}
    return [
        f"{name} leaks epsilon {found['epsilon_lower_bound']:.3g} or more, against a claim of "
        f"{rounded_up(found['epsilon_claimed'], 3)}"
        for name, found in audited.items()
        if found and found["epsilon_lower_bound"] > found["epsilon_claimed"]
    ]
