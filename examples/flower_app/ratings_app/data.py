"""Synthetic ratings, which stand in for your own data loading. No real person made them."""

import numpy as np
import pandas as pd

SCALE = "1:5"
_ITEMS = [f"film-{number}" for number in range(40)]
_USERS_PER_NODE, _RATINGS_PER_USER = 1500, 12


def catalogue() -> pd.DataFrame:
    """Return the public table of items, which the server and every node have."""
    genres = np.resize(["Action", "Comedy", "Drama", "Mystery"], len(_ITEMS))
    return pd.DataFrame({"item": _ITEMS, "genre": genres})


def accounts(site: int) -> list[str]:
    """Return a site's users, whether or not they have rated anything."""
    return [f"site-{site}-user-{number}" for number in range(_USERS_PER_NODE)]


def ratings(site: int) -> pd.DataFrame:
    """Make up a site's ratings: an item's quality, plus a user's generosity, plus noise."""
    quality = np.random.default_rng(0).normal(0, 0.7, len(_ITEMS))
    random, users = np.random.default_rng([1, site]), accounts(site)
    rated = random.random((len(users), len(_ITEMS))).argsort()[:, :_RATINGS_PER_USER]
    generosity = random.normal(0, 0.3, (len(users), 1))
    stars = 3.2 + quality[rated] + generosity + random.normal(0, 0.5, rated.shape)
    return pd.DataFrame(
        {
            "user": np.repeat(users, _RATINGS_PER_USER),
            "item": np.take(_ITEMS, rated.ravel()),
            "rating": stars.round().clip(1, 5).ravel(),
        }
    )


def public_panel() -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the test ratings and the histories of other users, whom the server may see."""
    panel = ratings(site=1_000_000)
    return panel[panel.index % 4 == 0], panel[panel.index % 4 != 0]
