"""Synthetic ratings as files, in the layout of the later MovieLens sets."""

from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from common.data.demo import demo_dataset

USERS, ITEMS, RATINGS_PER_USER = 70_000, 10_700, 143
"""The shape of MovieLens 10M."""


def write_synthetic(
    folder: Path, users: int, items: int = ITEMS, per_user: int = RATINGS_PER_USER
) -> int:
    """Write ratings.csv and movies.csv, and return the number of ratings."""
    dataset = demo_dataset(users, items, per_user)
    ratings, facts = dataset.ratings, dataset.items
    assert facts
    rows = {"userId": ratings.users + 1, "movieId": ratings.items + 1, "rating": ratings.values}
    movies = {
        "movieId": range(1, items + 1),
        "title": [f"Synthetic {at} ({year:.0f})" for at, year in enumerate(facts.years)],
        "genres": ["|".join(tag.removeprefix("genre=") for tag in tags) for tags in facts.tags],
    }
    folder.mkdir()
    for name, columns in (("ratings.csv", rows), ("movies.csv", movies)):
        pyarrow.csv.write_csv(pa.table(columns), folder / name)
    return len(ratings)
