"""What an attack's successes prove about epsilon."""

import math

from scipy.special import betaincinv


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
