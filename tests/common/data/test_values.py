"""Values that are no ratings: marks for "not rated", counts and constants."""

import numpy as np
import pytest

from common.config.reading import ReadSettings
from common.data.checks import check_ratings, find_doubt
from common.data.reader import read_dataset
from common.errors import InputError

STARS = [3, 4, 5, 4, 2, 1, 5, 4]


def table(values):
    return "user,item,rating\n" + "".join(f"{n},{n % 3},{v}\n" for n, v in enumerate(values))


@pytest.mark.parametrize(
    ("cell", "mark"), [(-1, -1), (0, 0), ("99.0", 99), ("?", "'?'"), ("", "empty")]
)
def test_a_mark_for_no_rating_is_named_and_then_dropped(read, cell, mark):
    text = table([4, cell, 2])
    with pytest.raises(InputError, match="line 3") as refusal:
        read(text, scale="1:5")
    assert f"--unrated {mark}" in str(refusal.value)
    ratings = read(text, scale="1:5", unrated=str(mark).strip("'")).ratings
    assert (ratings.values.tolist(), ratings.user_ids.tolist()) == ([4, 2], ["0", "2"])


def test_several_marks_also_apply_to_implicit_data_and_to_data_already_read(read):
    text, options = table([4, -1, 99, 2]), ReadSettings(unrated="-1, 99")
    assert len(read(text, unrated=[-1, 99], implicit=True).ratings) == 2
    assert read_dataset(read(text), options).ratings.values.tolist() == [4, 2]


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ([1, 1, 1], {"scale": "0:1"}, "every rating of data.csv is 1"),
        ([4, 4], {}, "every rating"),
        ([*STARS, -1], {}, "--unrated -1"),
        ([*STARS, 0, 10, -1], {}, "--unrated -1"),
        ([-9.5, 3, 8, 99, 99], {}, "--unrated 99"),
        ([-9.5, 3, 8, -999], {}, "--unrated -999"),
        ([0, 1], {}, "no ratings"),
    ],
)
def test_values_that_would_train_a_wrong_model_are_refused(read, values, options, message):
    with pytest.raises(InputError, match=message):
        check_ratings(read(table(values), **options))


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ([1, 2, 3, 1, 300], {}, "counts"),
        ([1, 2, 3, 1, 300], {"scale": "1:300"}, "counts"),
        ([1] * 30 + [2] * 6 + [3], {}, "counts"),
        ([0.5, 1.2, 7.5, 260.1], {}, "counts"),
        ([*STARS, -1], {"scale": "-1:5"}, "--unrated -1"),
        ([*STARS, 0, 0, 0, 0, 0], {}, "--unrated 0"),
    ],
)
def test_doubtful_values_get_a_warning(read, values, options, message):
    with pytest.warns(UserWarning, match=message):
        check_ratings(read(table(values), **options))


@pytest.mark.parametrize(
    "values",
    [
        *(STARS, [-1, 1], [-1, 0, 1], range(-2, 3), range(11), range(101), range(100)),
        *([1, 1, 1, 5], np.linspace(-10, 10, 41), [-9, -3, 2, 9]),
    ],
)
def test_ratings_on_a_usual_scale_raise_no_doubt(read, values):
    assert find_doubt(read(table(values))) is None


def test_a_missing_time_names_the_option_that_reads_on(read):
    for text in (
        "1,1,4,1593878903\n1,2,3,\n",
        "1,2,3,\n1,1,4,1593878903\n",
        "1,1,4,2024-01-01\n1,2,3,\n",
    ):
        with pytest.raises(InputError, match="--time-column none"):
            read(text)
        assert len(read(text, time_column="none").ratings) == 2


@pytest.mark.parametrize(
    "contents",
    [
        {"ratings.dat": "1,7,10\n", "movies.dat": "7,Up,A\n"},
        {"ratings.dat": "1::7::10::9\n"},
        {"ratings.dat": "1::7::10::9\n", "movies.dat": "7::Up::A\n", "users.dat": "1::1234\n"},
    ],
)
def test_the_name_ratings_dat_alone_declares_no_scale(saved, tmp_path, contents):
    for name, text in contents.items():
        saved(text, name)
    for source in (tmp_path, tmp_path / "ratings.dat"):
        dataset = read_dataset(source, ReadSettings())
        assert (dataset.scale, dataset.ratings.values.tolist()) == (None, [10])


def test_a_publishers_scale_is_named_when_it_refuses(saved):
    with pytest.raises(InputError, match=r"off the scale 1 to 5 .*MovieLens 100K"):
        read_dataset(saved("1\t7\t10\t9\n", "u.data"), ReadSettings())
