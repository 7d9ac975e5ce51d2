"""What items' biases and factors are believed to be before any upload. Spreads are in model units.

Each column of the item table scatters around a regression on the features, of which the last is
a constant, and on log popularity and its square.
"""

import numpy as np

from common.algorithms.empirical_bayes.shrinkage import Prior
from common.arrays import Floats

BIAS_SPREAD, COEFFICIENT_SPREAD = 0.35, 0.15
_FACTOR_SPREAD, _SQUARE_SPREAD = 0.25, 0.03
# Many features do not explain more in all than those of this total variance.
_MOST_FEATURE_VARIANCE = 2.0
# The guess at the usual rating is mostly near, and sometimes far out.
_LEVEL_SPREADS = (0.015, 0.045, 0.075, 0.45)
# At these odds, items differ by only this share of the usual.
_FAINT_ODDS, _FAINT = 0.25, 0.1
# A trend among popular items is not followed far down a long tail.
_FURTHEST_LOG = 3.0
# Features tell little of biases, or about as much as is usual.
_EFFECT_SCALES = (0.3, 1.1)
_LEVEL = -3


def design_of(features: Floats, log_popularity: Floats) -> Floats:
    logs = log_popularity.clip(-_FURTHEST_LOG, _FURTHEST_LOG)
    return np.column_stack([features, logs, logs**2])


def bias_priors(features: Floats, tells_level: bool) -> list[Prior]:
    """Uploads that do not tell the level may still have one, of no meaning."""
    scales, levels = np.meshgrid(_EFFECT_SCALES, _LEVEL_SPREADS[0 if tells_level else -1 :])
    usual = np.tile(_coefficient_spreads(features), (scales.size, 1))
    usual[:, :_LEVEL] *= scales.reshape(-1, 1)
    faint = _FAINT * usual
    usual[:, _LEVEL] = faint[:, _LEVEL] = levels.ravel()
    return [
        Prior(usual, BIAS_SPREAD, doubt=0.3),
        Prior(faint, _FAINT * BIAS_SPREAD, chance=_FAINT_ODDS),
    ]


def factor_priors(features: Floats) -> list[Prior]:
    return [Prior(2 * _coefficient_spreads(features)[None], _FACTOR_SPREAD, doubt=1.0)]


def _coefficient_spreads(features: Floats) -> Floats:
    excess = max(1.0, features.var(axis=0).sum() / _MOST_FEATURE_VARIANCE)
    effects = np.full(features.shape[1] - 1, COEFFICIENT_SPREAD / np.sqrt(excess))
    return np.append(effects, [COEFFICIENT_SPREAD, COEFFICIENT_SPREAD, _SQUARE_SPREAD])
