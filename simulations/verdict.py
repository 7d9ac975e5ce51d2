"""Whether federation was worth it: a paired test of a run against on-device only."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from common.arrays import Floats, Ints
from common.metrics import mean_with_interval
from common.summary.scores import FederationVerdict

# A smaller change in RMSE, as a share of it, is not worth a verdict.
_VISIBLE = 0.001
_SENTENCES = {
    "helped": "helped",
    "nothing": "added nothing that this test set can show",
    "worse": "made it worse",
}


def judge(
    users: Ints, truth: Floats, trained: Floats, untrained: Floats, on_device: Floats
) -> FederationVerdict:
    """Judge the predictions of the `trained` model.

    It helped only if it also beats itself before any upload, since that gain owes nothing to them.
    """
    errors, before, alone = ((found - truth) ** 2 for found in (trained, untrained, on_device))
    lead = _lead(users, errors, alone)
    helped = lead > 0 and _lead(users, errors, before) > 0
    return {
        "outcome": "helped" if helped else "worse" if lead < 0 else "nothing",
        "helped": helped,
        "on_device_rmse": float(np.sqrt(alone.mean())),
        "untrained_rmse": float(np.sqrt(before.mean())),
    }


def sentence(verdict: FederationVerdict) -> str:
    """Put a verdict in words, to follow "Federation"."""
    scores = f"with no uploads, RMSE is {verdict['untrained_rmse']:.4f}"
    if "on_device_rmse" in verdict:
        scores = f"on-device only has RMSE {verdict['on_device_rmse']:.4f}; {scores}"
    return f"{_SENTENCES[verdict['outcome']]}: {scores}"


def over_runs(verdicts: Sequence[FederationVerdict]) -> str:
    """Put in words the verdicts of one setting on one seed or several."""
    if len(verdicts) == 1:
        return sentence(verdicts[0])
    counts = Counter(verdict["outcome"] for verdict in verdicts).most_common()
    return "; ".join(f"{_SENTENCES[name]} ({n} of {len(verdicts)} seeds)" for name, n in counts)


def _lead(users: Ints, errors: Floats, rival: Floats) -> int:
    """Return 1 if the squared `errors` are clearly below the rival's, -1 if above, else 0."""
    _, low, high = mean_with_interval(users, rival - errors)
    gain = np.sqrt(rival.mean()) - np.sqrt(errors.mean())
    if low is None or high is None or abs(gain) <= _VISIBLE * np.sqrt(rival.mean()):
        return 0
    return int(low > 0) - int(high < 0)
