"""The public list of users, in each form that it is given in."""

import numpy as np
import pandas as pd
import pytest

from common.config.reading import ReadSettings
from common.data.reader import read_dataset
from common.data.roster import read_id_lines, read_roster
from common.errors import InputError

RATINGS = pd.DataFrame({"user": [2, 9], "item": [1, 1], "rating": [3, 4]})
PUBLISHED = {
    "u.user": "2|24|M|writer|85711\n10|53|F|other|94043\n",
    "users.dat": "2::F::1::10::48067\n10::M::56::16::70072\n",
    "BX-Users.csv": '"User-ID";"Location";"Age"\n"2";"a, b";NULL\n"10";"c";"18"\n',
    "set.user": "user_id:token\tage:token\n2\t24\n10\t53\n",
    "users.csv": "username,id\nann,2\nbo,10\n",
}
FILES = PUBLISHED | {
    "roster.txt": "\ufeff2\r\n\r\n 10 \r\n2",
    "headed.txt": "user_id\n2\n10\n",
    "indexed.csv": ",user\n0,2\n1,10\n",
    "bare.csv": "2,24,M\n10,53,F\n",
    "quoted.csv": '"2"\n"10"\n',
    "lines.jsonl": '{"user": 2}\n{"user": 10}\n',
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_gives_its_sorted_ids(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name].encode())
    assert read_roster(tmp_path / name).tolist() == ["10", "2"]


@pytest.mark.parametrize(
    "form", [list, set, np.array, pd.Series, pd.Index, lambda ids: pd.DataFrame({"who": ids})]
)
def test_a_list_gives_its_sorted_ids(form):
    dataset = read_dataset(RATINGS, ReadSettings(), roster=form([2.0, 10, 2]))
    assert dataset.roster.tolist() == ["10", "2"]
    assert dataset.ratings.user_ids.tolist() == ["2", "9"]


def test_a_line_is_one_id_whatever_it_holds(tmp_path):
    (tmp_path / "roster.txt").write_text("Smith, Ann\nLee, Bo\n")
    assert read_roster(tmp_path / "roster.txt").tolist() == ["Lee, Bo", "Smith, Ann"]
    (tmp_path / "roster.txt").write_text("user\nzoe\n")
    assert read_id_lines(tmp_path / "roster.txt").tolist() == ["user", "zoe"]


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_folder_brings_its_user_file(tmp_path, name):
    RATINGS.to_csv(tmp_path / "ratings.csv")
    assert read_dataset(tmp_path, ReadSettings()).roster is None
    (tmp_path / name).write_text(PUBLISHED[name])
    assert read_dataset(tmp_path, ReadSettings()).roster.tolist() == ["10", "2"]
    assert read_dataset(tmp_path, ReadSettings(), roster=[9]).roster.tolist() == ["9"]
    assert read_dataset(tmp_path / "ratings.csv", ReadSettings()).roster is None


def test_a_user_file_that_cannot_be_read_leaves_the_ratings_usable(tmp_path):
    RATINGS.to_csv(tmp_path / "ratings.csv")
    (tmp_path / "users.csv").write_text("")
    with pytest.warns(UserWarning, match="not taken as the roster"):
        assert read_dataset(tmp_path, ReadSettings()).roster is None


def test_a_demo_lists_its_users():
    dataset = read_dataset("demo-source", ReadSettings())
    assert dataset.roster.tolist() == [f"u{user:03}" for user in range(900)]


@pytest.mark.parametrize(
    ("roster", "message"),
    [(["x"], "shares no user id"), ([], "no data"), (5, "not int"), ("absent.txt", "no such file")],
)
def test_a_wrong_roster_is_refused(roster, message):
    with pytest.raises(InputError, match=message):
        read_dataset(RATINGS, ReadSettings(), roster=roster)
