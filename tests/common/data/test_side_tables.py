"""The ratings never pass for a public catalogue or roster."""

import gzip
import zipfile

import pandas as pd
import pytest

from common.config.reading import ReadSettings
from common.config.train import TrainConfig
from common.data.reader import read_dataset, read_items
from common.errors import InputError
from simulations.training.designing import design

OPTIONS = ReadSettings()
BARE = "1,1,5\n2,2,3\n3,3,4\n"
HEADED = f"user,item,rating\n{BARE}"
FRAME = pd.DataFrame([[1, 1, 5], [2, 2, 3], [3, 3, 4]])
NAMED = FRAME.set_axis(["user", "item", "rating"], axis=1)


@pytest.mark.parametrize("name", ["books.csv", "users.csv", "social.csv"])
def test_the_only_table_of_a_folder_or_archive_is_only_ratings(saved, tmp_path, name):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr(name, HEADED)
    for source in (tmp_path / "all.zip", saved(HEADED, f"all/{name}").parent):
        dataset = read_dataset(source, OPTIONS)
        assert (dataset.items, dataset.roster, dataset.trust) == (None, None, None)


@pytest.fixture(params=["same", "copy", "test", "columns", "frame", "test frame", "named frame"])
def case(request, saved, tmp_path):
    """Ratings, a test set, and a table that was read off one of them."""
    data, test = saved(BARE), saved("1,2,5\n2,1,3\n", "later.csv")
    (tmp_path / "copy.csv.gz").write_bytes(gzip.compress(BARE.encode()))
    return {
        "same": (data, None, data),
        "copy": (data, None, tmp_path / "copy.csv.gz"),
        "test": (data, test, test),
        "columns": (data, None, saved(HEADED, "other.csv")),
        "frame": (FRAME, None, FRAME.copy()),
        "test frame": (data, FRAME, FRAME),
        "named frame": (data, None, NAMED[["user", "item"]]),
    }[request.param]


@pytest.mark.filterwarnings("ignore:.*left out 'rating'")
def test_ratings_given_as_items_are_not_releasable(case):
    data, test, table = case
    dataset = read_dataset(data, OPTIONS, items=table, test=test)
    assert "read off the ratings" in dataset.items.unreleasable_because[0]
    again = read_dataset(dataset, ReadSettings(public_columns="*"))
    assert again.items.unreleasable_because == dataset.items.unreleasable_because


def test_ratings_given_as_the_roster_are_refused(case):
    data, test, table = case
    with pytest.raises(InputError, match="cannot be the roster"):
        read_dataset(data, OPTIONS, roster=table, test=test)


def test_a_run_names_its_test_file_to_the_reader(saved):
    test = str(saved("1,2,5\n2,1,3\n", "later.csv"))
    with pytest.raises(InputError, match="cannot be the roster"):
        design(TrainConfig.build({"data": str(saved(BARE)), "test": test, "roster": test}), {})


def test_other_ratings_are_told_by_their_shape(saved):
    assert read_items(NAMED[["user", "item"]], OPTIONS).unreleasable_because
    with pytest.raises(InputError, match="several rows for a user"):
        read_dataset(NAMED, OPTIONS, roster=saved("1,1,5\n1,2,3\n"))


def test_a_user_may_have_a_title_and_an_item_a_name(saved):
    users, items = saved("who,title\n1,Dr\n", "a.csv"), saved("item,name\n1,Up\n", "b.csv")
    options = ReadSettings(user_column="who,name")
    dataset = read_dataset(
        NAMED.rename(columns={"user": "who"}), options, roster=users, items=items
    )
    assert (dataset.roster.tolist(), dataset.items.unreleasable_because) == (["1"], ())
