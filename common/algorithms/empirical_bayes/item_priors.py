"""Builds the priors of items' biases and factors (Eq. 14).

Each column of the item table scatters around a regression on the features, of which the last is
a constant, and on log popularity and its square.
"""

import numpy as np

from common.algorithms.empirical_bayes.priors import PRIORS
from common.algorithms.empirical_bayes.shrinkage import Prior
from common.arrays import Floats

# The place of the features' constant in the design.
_LEVEL = -3


def design_of(features: Floats, log_popularity: Floats) -> Floats:
    """Return the regressors: the features, log popularity and its square."""
    return np.column_stack([features, log_popularity, log_popularity**2])


def bias_priors(features: Floats, tells_level: bool) -> list[Prior]:
    """Return a slab, under which items differ as usual, and a spike, under which they hardly do.

    Uploads that do not tell the mean rating may still have a level, of no meaning.
    """
    scales, levels = np.meshgrid(
        PRIORS.effect_scales, PRIORS.level_stds[0 if tells_level else -1 :]
    )
    slab = np.tile(_coefficient_stds(features), (scales.size, 1))
    slab[:, :_LEVEL] *= scales.reshape(-1, 1)
    spike = PRIORS.spike_scale * slab
    slab[:, _LEVEL] = spike[:, _LEVEL] = levels.ravel()
    return [
        Prior(slab, PRIORS.bias_std, std_width=PRIORS.bias_std_width),
        Prior(spike, PRIORS.spike_scale * PRIORS.bias_std, odds=PRIORS.spike_odds),
    ]


def factor_priors(features: Floats) -> list[Prior]:
    """Return the one prior that each factor has."""
    stds = PRIORS.factor_effect_scale * _coefficient_stds(features)
    return [Prior(stds[None], PRIORS.factor_std, std_width=PRIORS.factor_std_width)]


def _coefficient_stds(features: Floats) -> Floats:
    excess = max(1.0, features.var(axis=0).sum() / PRIORS.max_feature_variance)
    effects = np.full(features.shape[1] - 1, PRIORS.coefficient_std / np.sqrt(excess))
    return np.append(effects, [PRIORS.coefficient_std, PRIORS.coefficient_std, PRIORS.square_std])
