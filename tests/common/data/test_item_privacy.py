"""Item columns that come from the ratings are left out, or make a release unreleasable."""

import numpy as np
import pandas as pd
import pytest

from common.config.reading import ReadSettings
from common.data.features import FeatureEncoder
from common.data.reader import read_dataset, read_items
from common.errors import InputError

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def ratings_of(items, seed=0):
    draw = np.random.default_rng(seed)
    item = np.concatenate([np.arange(items), draw.zipf(1.3, 12 * items) % items])
    item = draw.permutation(items)[item]
    stars = np.rint(3 + draw.normal(0, 0.6, items)[item] + draw.normal(size=len(item))).clip(1, 5)
    return pd.DataFrame({"user": np.arange(len(item)), "item": item, "rating": stars})


def figures(ratings):
    return ratings.groupby("item")["rating"].agg(["mean", "count", "sum"])


def read(ratings, columns, **options):
    table = pd.DataFrame(columns).rename_axis("item").reset_index()
    return read_dataset(ratings, ReadSettings.build(options), items=table).items


RATINGS = ratings_of(200)
FIGURES = figures(RATINGS)
DERIVED = (
    "average_rating ratings_count work_ratings_count work_text_reviews_count ratings_1 stars "
    "review_count members score vote_average vote_count popularity rank num_reviews salesRank "
    "rating rating_number avgRating AVGRATING numVotes scored_by Score-10 usersrated favorites "
    "bayesaverage count n_users mean play_count avg_rating:float"
)


def test_columns_named_like_figures_of_the_ratings_are_left_out_unless_public():
    names = DERIVED.split()
    table = pd.DataFrame({"item": [1, 2], "pages": [9, 8]} | {name: [3.5, 4] for name in names})
    with pytest.warns(UserWarning, match="'average_rating', 'ratings_count'.*--public-columns"):
        assert read_items(table, ReadSettings()).columns == ("pages",)
    with pytest.warns(UserWarning, match="left out 'ratings_count'"):
        items = read_items(table, ReadSettings(public_columns="Average Rating,stars"))
    assert list(items.numbers) == ["pages", "average_rating", "stars"]
    assert read_items(table, ReadSettings(public_columns="*")).columns == ("pages", *names)


@pytest.mark.parametrize("cell", ["4.5 out of 5 stars", "Very Positive", "★★★", "four stars"])
def test_a_derived_column_is_left_out_though_it_holds_text(cell):
    with pytest.warns(UserWarning, match="left out 'rating', 'stars'"):
        items = read_items(
            pd.DataFrame({"item": [1], "rating": cell, "stars": cell}), ReadSettings()
        )
    assert items.tags == [()]


def test_honest_columns_with_like_names_stay():
    columns = {"rating": "PG-13", "stars": "Ann Lee|Bo Diaz", "age_rating": 12, "page_count": 9}
    columns |= {"operating_system": "Linux", "country": "Peru", "Star Wars": 1, "frame_rate": 24}
    assert read_items(pd.DataFrame({"item": [1]} | columns), ReadSettings()).columns == (*columns,)


FILMS = pd.DataFrame(
    {"item": [0], "name": "Up (2009)", "release date": "2010", "genres=A": 1, "size": "9 kg"}
)


@pytest.mark.parametrize(
    ("dropped", "columns", "year"),
    [
        ("Size,genres", ("name", "release date"), 2010),
        ("title", ("release date", "genres", "size"), 2010),
        ("name,year", ("genres", "size"), np.nan),
        ("release_date", ("name", "genres", "size"), np.nan),
        ("*", (), np.nan),
    ],
)
def test_any_column_can_be_dropped(dropped, columns, year):
    options = ReadSettings(drop_columns=dropped)
    whole = read_dataset(RATINGS, ReadSettings(), items=FILMS)
    for dataset in (read_dataset(RATINGS, options, items=FILMS), read_dataset(whole, options)):
        items = dataset.items
        assert items.columns == columns
        np.testing.assert_equal(items.years, [year])
        found = (items.titles[0], items.tags[0], items.numbers)
        assert [*map(bool, found)] == [name in columns for name in ("name", "genres", "size")]


@pytest.mark.parametrize("option", ["drop_columns", "public_columns"])
def test_a_mistyped_column_is_refused(option):
    with pytest.raises(InputError, match="no column 'sise'"):
        read_dataset(RATINGS, ReadSettings.build({option: "sise"}), items=FILMS)


TRACKERS = {
    "mean": FIGURES["mean"],
    "rounded mean": FIGURES["mean"].round(),
    "noisy mean": FIGURES["mean"] + np.random.default_rng(1).normal(0, 0.2, 200),
    "mean of most rows": figures(RATINGS.sample(frac=0.8, random_state=0))["mean"],
    "log count": np.log(FIGURES["count"]),
    "place by sum": FIGURES["sum"].rank(ascending=False),
    "flag": (FIGURES["mean"] > 3.5).astype(int),
    "band": pd.qcut(FIGURES["mean"], 3, ["c", "b", "a"]).astype(str),
    "vector": FIGURES["mean"].map(lambda mean: [0.5, mean]),
}


@pytest.mark.parametrize("column", TRACKERS.values(), ids=TRACKERS)
def test_a_column_that_tracks_the_ratings_is_told_and_stays_as_it_is(column):
    items, public = (read(RATINGS, {"x": column}, public_columns=name) for name in (None, "x"))
    (clause,) = items.unreleasable_because
    assert "'x'" in clause
    assert public.unreleasable_because == ()
    features = [FeatureEncoder.fit(table).encode(table) for table in (items, public)]
    assert features[0].any()
    np.testing.assert_array_equal(*features)
    assert read(RATINGS, {"x": column}, drop_columns="x").unreleasable_because == ()


@pytest.mark.parametrize("figure", ["mean", "count", "sum"])
def test_a_copy_of_a_figure_is_told_even_in_a_small_table(figure):
    ratings = ratings_of(8)
    assert read(ratings, {"x": figures(ratings)[figure].round(2)}).unreleasable_because


def test_honest_columns_are_not_told():
    for seed, count in enumerate([5, 6, 8, 10, 12, 20, 40, 100] * 3):
        draw, ratings = np.random.default_rng(seed), ratings_of(count, seed)
        columns = {f"level {n}": draw.integers(1, 2 + n, count) for n in range(1, 6)}
        columns |= {"price": draw.random(count), "genre": draw.choice(["A", "B"], count)}
        assert read(ratings, columns).unreleasable_because == ()


def test_nor_are_ids_years_and_genres_that_explain_the_ratings():
    item = np.repeat(np.arange(60), np.arange(60, 0, -1))
    ratings = pd.DataFrame({"user": range(len(item)), "item": item, "rating": 1 + item % 2 * 3})
    ids = np.arange(60)
    columns = {
        "year": 1950 + ids,
        "code": ids,
        "price": ids**2,
        "genre": np.where(ids % 2, "A", "B"),
    }
    assert read(ratings, columns | {"old": ids < 30}).unreleasable_because == ()


def test_nor_is_the_demo(small_data):
    dataset = read_dataset(small_data, ReadSettings(drop_columns="title"))
    assert (dataset.items.columns, dataset.items.unreleasable_because) == (("year", "genre"), ())


@pytest.mark.parametrize("name", ["ml-100k", "ml-1m.zip", "ml-latest-small.zip"])
def test_nor_is_movielens(real_data, name):
    dataset = read_dataset(real_data / name, ReadSettings())
    assert dataset.items.unreleasable_because == dataset.ratings.unreleasable_because == ()
