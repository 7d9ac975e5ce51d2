"""Whether the source helped: paired tests of IDT against the base model and the controls."""

from collections.abc import Mapping

from scipy.special import stdtr

from common.arrays import Floats, Ints
from common.ranking import gains
from common.summary.transfer import PairedTest, TransferVerdict

METRIC = "ndcg@10"
LEVEL = 0.05
_SENTENCES = {
    "helped": "The source helped: IDT beat the tuned base model and both controls.",
    "regularised": (
        "IDT beat the tuned base model, but not both controls: the gain is regularisation, "
        "which vectors that know at most the source's mean and spread give too."
    ),
    "hurt": "The source did not help: IDT was behind the tuned base model.",
    "no_effect": "The source did not help: IDT and the tuned base model cannot be told apart.",
}


def paired_test(first: Floats, second: Floats) -> PairedTest:
    """Run a two-sided t-test over users of values [seeds, users].

    The same users return in every seed, so each user's mean over the seeds is one observation.
    """
    differences = (first - second).mean(axis=0)
    mean, count = float(differences.mean()), len(differences)
    error = float(differences.std(ddof=1)) / count**0.5 if count > 1 else 0.0
    p_value = 2 * float(stdtr(count - 1, -abs(mean) / error)) if error else 1.0
    return {"difference": mean, "standard_error": error, "p_value": p_value}


def judge(ranks: Mapping[str, Ints]) -> TransferVerdict:
    """Judge the source from each arm's sampled ranks [seeds, users]."""
    ours = gains(ranks["idt"])
    against = {
        rival: {key: paired_test(ours[key], gains(ranks[rival])[key]) for key in (METRIC, "hr@5")}
        for rival in ("base", "irt", "gaussian")
    }
    lead = {
        rival: tests[METRIC]["difference"] * (tests[METRIC]["p_value"] < LEVEL)
        for rival, tests in against.items()
    }
    if lead["base"] > 0:
        outcome = "helped" if min(lead.values()) > 0 else "regularised"
    else:
        outcome = "hurt" if lead["base"] < 0 else "no_effect"
    return {
        "source_helped": outcome == "helped",
        "outcome": outcome,
        "text": _SENTENCES[outcome],
        "metric": METRIC,
        "level": LEVEL,
        "idt_against": against,
    }
