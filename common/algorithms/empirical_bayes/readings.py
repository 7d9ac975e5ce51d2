"""From a round of selected uploads to Newton steps, each with the precision that noise leaves."""

import math
from dataclasses import dataclass

import numpy as np

from common.algorithms.base import Aggregate
from common.algorithms.empirical_bayes.history import hear_brevity, mean_history, rated_in_sample
from common.algorithms.empirical_bayes.popularity import Popularity
from common.algorithms.sampled_sign import decode, evidence
from common.arrays import Floats
from common.privacy.plan import Plan
from common.requests import BIAS_PART, CURVATURE_PART, FACTORS_PART, HISTORY_SHARE, WEIGHTS

# How a gradient, once divided by the user's own errors, responds to a wrong bias and to a wrong
# factor; and how the mean sign of a weight's gradient responds to a wrong weight.
BIAS_SLOPE, FACTOR_SLOPE, _WEIGHT_SLOPE = 1.15, 0.45, 1.5
# The mean of |x| against the root mean of its square, for normal x.
_MEAN_ABSOLUTE = 0.8
_LEAST_VARIANCE = 1e-18
# Even with every user heard, a count is not read more finely than if this share were not.
_LEAST_UNHEARD = 0.05
# How fast factors' echo grows, against an item's raters and against a user's ratings.
_ECHO_OF_RATERS, _ECHO_OF_HISTORY = 0.3, 0.06


@dataclass(frozen=True)
class Reading:
    """`pull / precision` estimates the way from the current values to the best ones."""

    pull: Floats
    precision: Floats


def user_information(plan: Plan, state: dict[str, Floats]) -> Floats:
    """[items, 1 + factors] the precision that one user is expected to give, with no noise.

    Users adapt to the factors and the factors to them, so a chance pattern echoes between the two
    and looks like evidence: the more so with many factors, few raters or short histories.
    """
    history = mean_history(plan, state)
    reach = history * state["popularity"] / state["popularity"].sum()
    echo = _ECHO_OF_RATERS / (1 + plan.users * reach) + _ECHO_OF_HISTORY / history
    factor = FACTOR_SLOPE**2 * reach / (1 + plan.factors**2 * echo)
    if plan.sample_size:  # Asked again, a user keeps the same few largest errors.
        reach, factor = (part / (1 + rated_in_sample(plan, state) / 2) for part in (reach, factor))
    elif plan.budget.norm == 1:
        factor /= 2  # This norm gives the most weight to the shortest histories.
    return np.column_stack([BIAS_SLOPE**2 * reach, *[factor] * plan.factors])


def read_whole(
    aggregate: Aggregate,
    state: dict[str, Floats],
    popularity: Popularity,
    item_weights: Floats | None,
) -> tuple[Reading, Reading]:
    """Readings of the item table [items, 1 + factors] and of the trained weights."""
    plan, shares = aggregate.request.plan, aggregate.request.allocation
    order, factors, items = plan.budget.norm, plan.factors, len(state["popularity"])
    noise = (
        plan.budget.noise_variance(round(aggregate.count), len(aggregate.values))
        / aggregate.count**2
    )
    variance = max(noise, _LEAST_VARIANCE)
    values = aggregate.values[: len(aggregate.values) - plan.tells_history].astype(np.float64)
    rows, signs = np.split(values, [items * (FACTORS_PART + factors)])
    rows = rows.reshape(items, -1)
    if shares.curvature:
        _hear_curvature(aggregate, state, popularity, rows[:, CURVATURE_PART], variance)

    curvature = state["popularity"]
    if item_weights is not None:
        curvature = (
            curvature
            * item_weights
            / np.average(item_weights**order, weights=curvature) ** (1 / order)
        )
    spread = 1.0 if order == 2 else _MEAN_ABSOLUTE
    bias = BIAS_SLOPE * shares.bias ** (1 / order) / spread
    factor = FACTOR_SLOPE * (shares.factors / max(factors, 1)) ** (1 / order) / spread**2
    slopes = curvature[:, None] * np.array([bias, *[factor] * factors])
    table = Reading(-slopes * rows[:, BIAS_PART:] / variance, slopes**2 / variance)

    gain = (shares.weights / max(len(signs), 1)) ** (1 / order)
    slope, variance = gain * _WEIGHT_SLOPE, variance + gain**2 / aggregate.count
    return table, Reading(-slope * signs / variance, np.full(len(signs), slope**2 / variance))


def _hear_curvature(
    aggregate: Aggregate,
    state: dict[str, Floats],
    popularity: Popularity,
    means: Floats,
    variance: float,
) -> None:
    plan, share = aggregate.request.plan, aggregate.request.allocation.curvature
    if plan.tells_history:
        gain = (share * HISTORY_SHARE) ** (1 / plan.budget.norm)
        hear_brevity(state, float(aggregate.values[-1]) / gain, variance / gain**2)
        share *= 1 - HISTORY_SHARE
    gain = share ** (1 / plan.budget.norm)
    # A user gives each rated item one over this. Under L2 the sum tells it whenever it matters.
    if plan.budget.norm == 2:
        divisor = float(np.clip(means.sum() / gain, 1, math.sqrt(len(means))))
    else:
        divisor = mean_history(plan, state)
    grain = max(_LEAST_UNHEARD, 1 - aggregate.count / plan.users) / (divisor * aggregate.count)
    popularity.hear_means(state, means / gain, variance / gain**2, grain)
    popularity.update(state, iterations=30, one_rater=1 / (divisor * plan.users))


def read_sampled(
    aggregate: Aggregate, state: dict[str, Floats], popularity: Popularity, weight_count: int
) -> tuple[Reading, Reading]:
    """As `read_whole`. An expected sign is a score, and its square the information in it."""
    assert aggregate.users is not None
    request, plan, items = aggregate.request, aggregate.request.plan, len(state["popularity"])
    columns = request.columns(aggregate.users)
    on_items = columns != WEIGHTS
    offered = request.offered(aggregate.users[on_items], request.strata(items))
    signs = decode(plan, aggregate.values[on_items], state["popularity"][offered])
    if not state["popularity_fit"].any():
        popularity.hear_level(state, offered, signs.chosen)
        signs = decode(plan, aggregate.values[on_items], state["popularity"][offered])
    # The largest of several errors says more than one at random.
    sharpness = 0.65 + 0.35 * math.log1p(rated_in_sample(plan, state))
    popularity.hear_choices(state, offered, signs.chosen)
    popularity.update(state, iterations=4, one_rater=1 / plan.users)

    width = 1 + plan.factors
    slopes = sharpness * np.array([BIAS_SLOPE, *[FACTOR_SLOPE] * plan.factors])
    cells = (offered * width + columns[on_items, None]).ravel()
    scores, squares = (
        np.bincount(cells, values.ravel(), items * width).reshape(items, width)
        for values in (signs.expected, signs.expected**2)
    )

    plus, minus = evidence(plan, aggregate.values[~on_items])
    votes = np.tanh((plus[:, 0] - minus[:, 0]) / 2)
    chosen = request.weight_choices(aggregate.users[~on_items], weight_count)
    pull, precision = (np.bincount(chosen, values, weight_count) for values in (votes, votes**2))
    weights = Reading(-_WEIGHT_SLOPE * pull, _WEIGHT_SLOPE**2 * precision)
    return Reading(-slopes * scores, slopes**2 * squares), weights
