"""What a budget would buy, judged from public numbers alone.

The measure of a choice is its *clarity*: the precision with which the whole budget would estimate
the bias of a typical rated item. Its constants are guesses about rating data in general. A wrong
guess costs accuracy and never privacy.
"""

import math
from dataclasses import dataclass

import numpy as np

from common.privacy.budget import Budget
from common.privacy.mechanisms.base import SignMechanism

# The passes over all users in which whole uploads settle biases, and factors.
PASSES_FOR_BIASES, PASSES_FOR_FACTORS = 3, 8
# A rating falls on an item this many times as popular as the mean item.
_SKEW = 2.5
# The clarity that one rating gives with no noise.
_RATING_CLARITY = 1.5
_MOST_RATED_IN_SAMPLE = 5.0
_LONGEST_SAMPLE = 512
# The largest errors tell the middle of an item's range and not its mean. That puts a bias out by
# this much for each rated item in a sample.
_SELECTION_ERROR = 0.015
# A budget that pays for fewer factors than this is better spent on biases.
_FEWEST_FACTORS, _MOST_FACTORS = 4, 12


def typical_history(items: int) -> float:
    return max(1.0, min(120.0, 0.3 * items))


def enough_passes(factors: int) -> int:
    return PASSES_FOR_FACTORS if factors else PASSES_FOR_BIASES


@dataclass(frozen=True)
class Choice:
    budget: Budget
    sample_size: int
    clarity: float
    """As the noise leaves it, with no factors."""
    raters: float = math.inf
    """Of a typical rated item, unless `clarity` has counted them, as a sampled one has."""
    ceiling: float = math.inf
    """What no number of users would pass."""

    @property
    def whole_in_l1(self) -> bool:
        return not self.sample_size and self.budget.norm == 1

    def limits(self, factors: int) -> tuple[float, float]:
        """The clarity that the noise allows, and that there would be without it."""
        # Columns that share an L1 norm lose by their number once more than others do.
        sharing = 1 + factors if self.whole_in_l1 else 1
        passes = min(self.budget.steps * self.budget.sample_rate, enough_passes(factors))
        return self.clarity / sharing, min(self.ceiling, _RATING_CLARITY * self.raters * passes)

    def net_clarity(self, factors: int) -> float:
        by_noise, at_best = self.limits(factors)
        return by_noise / (1 + by_noise / at_best)


def clearest(choices: list[Choice], factors: int) -> Choice:
    """Among near equals, fewer uploads are quicker."""
    return max(choices, key=lambda each: each.net_clarity(factors) / each.budget.steps**0.1)


def of_best_shape(choices: list[Choice]) -> list[Choice]:
    """The whole uploads or the sampled ones, whichever tell biases better.

    Whole ones must be twice as clear, since they also pay for the curvature.
    """
    whole = [each for each in choices if not each.sample_size]
    sampled = [each for each in choices if each.sample_size]
    best_whole, best_sampled = (
        max((each.net_clarity(0) for each in shape), default=-1) for shape in (whole, sampled)
    )
    return whole if best_whole > 2 * best_sampled else sampled


def affordable_factors(choices: list[Choice], most: int) -> int:
    """The most factors, up to `most`, that the budget can pay for."""
    for factors in range(_MOST_FACTORS, _FEWEST_FACTORS - 1, -1):
        kept = min(factors, most)
        if min(clearest(choices, kept).limits(kept)) >= 150 * 2 ** ((factors - 0.5) / 1.6):
            return kept
    return 0


def whole_choice(budget: Budget, users: int, items: int) -> Choice:
    reach = _typical_reach(items)
    signal = users * budget.sample_rate * reach / typical_history(items) ** (1 / budget.norm)
    variance = max(budget.noise_variance(users, 2 * items), 1e-12)
    return Choice(budget, 0, budget.steps * signal**2 / variance, users * reach)


def sampled_choices(budget: Budget, users: int, items: int, given: int | None) -> list[Choice]:
    """One for each length of sample worth trying, or for the length `given`."""
    mechanism, density = budget.mechanism, typical_history(items) / items
    assert isinstance(mechanism, SignMechanism)
    most = min(items, math.ceil(_MOST_RATED_IN_SAMPLE / density), _LONGEST_SAMPLE)
    sizes = np.unique(np.geomspace(1, most, 24).round().astype(int)).tolist()
    choices = []
    for size in [min(given, items)] if given else sizes:
        chosen = _typical_reach(items) / (1 + size * density)
        heard = mechanism.sign_clarity(max(budget.noise_multiplier, 1e-3), size)
        information = 1 / (1 / chosen + 1 / (chosen**2 * heard))
        # The largest of several errors says more than one at random.
        sharper = 1 + 0.15 * math.log1p(size * density)
        offers = budget.steps * users * size / items
        ceiling = (_SELECTION_ERROR * size * density) ** -2
        choices.append(Choice(budget, size, offers * information * sharper, ceiling=ceiling))
    return choices


def _typical_reach(items: int) -> float:
    """The share of the users who rate a typical rated item."""
    return min(0.5, _SKEW * typical_history(items) / items)
