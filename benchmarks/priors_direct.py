"""Measures those of the private algorithm's constants that describe something observable."""

import numpy as np
from scipy.optimize import minimize

from benchmarks.priors_suite import Case, aggregate_of, plan_of, prepared, trained
from common.algorithms.empirical_bayes.estimator import Estimator
from common.algorithms.empirical_bayes.history import rated_in_sample
from common.algorithms.empirical_bayes.item_priors import design_of
from common.algorithms.empirical_bayes.measurements import selection_gain
from common.algorithms.empirical_bayes.priors import PRIORS
from common.algorithms.empirical_bayes.shrinkage import Prior, posterior
from common.algorithms.local_data import NodeData
from common.arrays import Floats, Ints
from common.models.layout import ITEM_TABLE
from server.strategy import MetaStrategy

_NUDGE = 0.1


def measured(data: str, seed: int) -> dict[str, float]:
    """Return each constant as it is found in the training ratings of one split."""
    node = prepared(data, seed)[1]
    return _slopes(data, seed) | _gains(data, seed) | _bias_stds(node) | _counts(node)


def response(strategy: MetaStrategy, node: NodeData, places: Ints, seed: int) -> float:
    """Nudge some parameters both ways, and return the share of that which Newton steps undo.

    That share is the true slope over the assumed one.
    """
    estimator, users = strategy.optimiser, np.arange(strategy.plan.users)
    assert isinstance(estimator, Estimator)
    request, arrays = strategy.request(0)
    nudge = np.zeros_like(arrays["parameters"])
    nudge[places] = _NUDGE * np.random.default_rng(seed).choice([-1, 1], places.shape)
    measured_places = _table_places(strategy), estimator.weight_places
    undone = assumed = 0.0
    for signed in (nudge, -nudge):
        nudged = arrays | {"parameters": arrays["parameters"] + signed}
        evidence = estimator.measure(aggregate_of(node, request, nudged, users))
        for found, at in zip(evidence, measured_places, strict=True):
            undone -= (found.score * signed[at]).sum()
            assumed += (found.precision * signed[at] ** 2).sum()
    return undone / assumed


def _table_places(strategy: MetaStrategy) -> Ints:
    """Return the places [items, 1 + factors] of the trained columns among the parameters."""
    places = strategy.layout.views(np.arange(strategy.layout.size))[ITEM_TABLE]
    return places[:, : 1 + strategy.plan.factors]


def _without_noise(data: str, seed: int, privacy: str, **options: object) -> MetaStrategy:
    case = Case(data, privacy, None, tuple(options.items()))
    return trained(case.settings(seed), plan_of(case, seed), prepared(data, seed)[1])


def _slopes(data: str, seed: int) -> dict[str, float]:
    """Measure the slopes of Eq. 3 at a trained model."""
    strategy, node = _without_noise(data, seed, "central", factors=4), prepared(data, seed)[1]
    table, weights = _table_places(strategy), strategy.optimiser.weight_places
    each_weight = [response(strategy, node, place, seed) for place in weights[:, None]]
    return {
        "bias_slope": PRIORS.bias_slope * response(strategy, node, table[:, 0], seed),
        "factor_slope": PRIORS.factor_slope * response(strategy, node, table[:, 1:], seed),
        "weight_slope": PRIORS.weight_slope * float(np.mean(each_weight)),
    }


def _gains(data: str, seed: int) -> dict[str, float]:
    """Fit the line of Eq. 10 to samples that hold from a quarter of a rated item to four."""
    node, points = prepared(data, seed)[1], []
    for rated in (0.25, 1, 4):
        size = max(1, round(rated * len(node.features) / node.histories.sizes.mean()))
        strategy = _without_noise(data, seed, "response", sample_size=size, factors=0, uploads=4)
        found = rated_in_sample(strategy.plan, strategy.optimiser.state)
        gain = selection_gain(found) * response(strategy, node, _table_places(strategy), seed)
        points.append((np.log1p(found), gain))
    growth, gain = np.polyfit(*np.transpose(points), deg=1)
    return {"selection_gain": gain, "selection_gain_growth": growth}


def _bias_stds(node: NodeData) -> dict[str, float]:
    """Fit Eq. 14 by its marginal likelihood, to items' means of ratings less their user's mean."""
    histories, count = node.histories, len(node.features)
    items, users = histories.rated.members, np.repeat(np.arange(len(histories)), histories.sizes)
    usual = np.bincount(users, histories.ratings)[users] / histories.sizes[users]
    centred, raters = histories.ratings - usual, np.bincount(items, minlength=count)
    means = np.bincount(items, centred, count) / np.maximum(raters, 1)
    variance = ((centred - means[items]) ** 2).sum() / (len(items) - np.count_nonzero(raters))
    logs = np.log1p(raters)
    design = design_of(node.features, logs - np.average(logs, weights=raters))

    def loss(log_stds: Floats) -> float:
        scatter, effect = np.exp(log_stds)
        stds = np.append(np.full(design.shape[1] - 1, effect), PRIORS.square_std)
        return -posterior(Prior(stds[None], scatter), means, raters / variance, design)[0]

    best = np.exp(minimize(loss, [-1, -2], bounds=[(-6, 1)] * 2).x)
    return {"bias_std": best[0], "coefficient_std": best[1]}


def _counts(node: NodeData) -> dict[str, float]:
    """Measure the moments of who rates what."""
    sizes = node.histories.sizes[node.histories.sizes > 0]
    raters = np.bincount(node.histories.rated.members, minlength=len(node.features))
    features, logs = node.features[raters > 0], np.log(raters[raters > 0])
    effects = np.linalg.lstsq(features, logs)[0]
    return {
        "popularity_std": (logs - features @ effects).std(),
        "popularity_effect_std": np.sqrt(np.mean(effects[:-1] ** 2)),
        "popularity_skew": np.average(raters, weights=raters) / raters.mean(),
        "inverse_root_history": np.mean(sizes**-0.5),
        "activity_shape": sizes.mean() ** 2 / sizes.var(),
        "guessed_history": sizes.mean(),
    }
