"""A synthetic source and target, made by one process with no user or item in common."""

import numpy as np

from common.data.tables import Dataset, Ratings
from common.errors import InputError
from common.randomness import stream

# Users, items and the typical length of a history.
_SHAPES = {"demo-source": (900, 700, 24), "demo-target": (500, 600, 10)}
_FACTORS = 6


def demo_domain(name: str) -> Dataset:
    """Generate the interactions of demo-source or demo-target, from a latent factor model."""
    if name not in _SHAPES:
        raise InputError(f"{name}: the demo domains are {' and '.join(_SHAPES)}")
    users, items, length = _SHAPES[name]
    generator = stream(0, name)
    user_factors = generator.standard_normal((users, _FACTORS))
    item_factors = generator.standard_normal((items, _FACTORS))
    logits = 0.8 * user_factors @ item_factors.T + generator.standard_normal(items)
    # Ranking by logits plus Gumbel noise samples from its softmax, without replacement.
    order = np.argsort(-logits - generator.gumbel(size=logits.shape), axis=1)
    lengths = 3 + np.round(generator.lognormal(np.log(length - 3), 0.6, users))
    rows, ranks = np.nonzero(np.arange(items) < lengths[:, None])
    user_ids = np.array([f"u{user:03}" for user in range(users)], dtype=object)
    used, columns = np.unique(order[rows, ranks], return_inverse=True)
    item_ids = np.array([f"i{item:03}" for item in used], dtype=object)
    ratings = Ratings(user_ids, item_ids, rows, columns)
    return Dataset(name, ratings, synthetic=True, roster=user_ids)
