import json

import pandas as pd
import pytest

import coldframe

REAL = {
    "ml-100k": (943, 1682, 100_000),
    "ml-1m.zip": (6040, 3706, 1_000_209),
    "ml-latest-small.zip": (610, 9724, 100_836),
    "filmtrust": (1508, 2071, 35_497 - 3),
    "amazon/Digital_Music_5.csv": (5541, 3568, 64_706),
    "amazon/Toys_and_Games_5.csv.gz": (19_412, 11_924, 167_597),
    "amazon/Video_Games_5.lists.txt.gz": (24_303, 10_672, 231_780),
    "amazon/reviews_Digital_Music_5.json.gz": (None, None, 2000),
    "amazon/shared-users-phones.tsv.gz": (3325, None, None),
    "amazon/shared-users-electronics.tsv.gz": (3325, None, None),
    "book-crossing/book_history.dat.gz": (2946, 17_384, 272_678),
    "formats/recbole": (None, None, 5999),
    "formats/lightgcn": (13_485, 744, 116_321),
}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "ratings.csv").write_text("who,item,stars,x\na,1,5,\na,1,4,\na,2,2,\nb,1,3,\n")
    (tmp_path / "items.csv").write_text("item,title,genres\n1,Up (2009),A|B\n")
    (tmp_path / "trust.csv").write_text("from,to\na,c\n")
    return tmp_path


def test_json_holds_the_counts_and_the_ratings(cli, folder):
    facts = json.loads(cli("inspect", folder, "--user-column", "who", "--json").out)
    keys = ("users", "items", "interactions", "rating_min", "rating_max", "rating_mean")
    assert [facts[key] for key in keys] == [2, 2, 3, 2, 4, 3]
    assert facts["per_user"] == {"min": 1, "median": 1.5, "max": 2}
    assert facts["item_features"]["rated_items_missing"] == 1
    assert facts["trust"] == {"edges": 1, "users": 2, "users_without_ratings": 1}


def test_text_shows_what_was_understood(cli, folder):
    outcome = cli("inspect", folder, "--user-column", "who", "--scale", "1:5")
    lines = {" ".join(line.split()) for line in outcome.out.splitlines()}
    assert outcome.code == 0
    assert lines >= {
        "scale 1 to 5",
        "format text separated by commas",
        "user 'who'",
        "ignored 'x'",
        "dropped 1 repeated pairs (the latest wins)",
    }


def test_bad_input_exits_2_with_one_line(cli, folder):
    outcome = cli("inspect", folder)
    assert (outcome.code, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert "ratings.csv, line 1" in outcome.err


def test_a_frame_of_implicit_data_has_no_rating_figures():
    facts = coldframe.inspect(pd.DataFrame({"user": [1, 2], "item": [1, 1]}))
    assert (facts["interactions"], facts["rating_mean"], facts["scale"]) == (2, None, None)


@pytest.mark.parametrize("name", REAL)
def test_real_data_has_its_published_counts(real_data, name):
    facts = coldframe.inspect(real_data / name)
    for key, count in zip(("users", "items", "interactions"), REAL[name], strict=True):
        assert count in (None, facts[key])


def test_real_side_tables_and_unrated_rows(real_data):
    assert coldframe.inspect("filmtrust")["trust"]["edges"] == 1853
    assert coldframe.inspect("ml-100k")["item_features"]["tags"] == 19
    books = real_data / "book-crossing/BX-Book-Ratings.csv"
    assert coldframe.inspect(books)["rating_min"] == 1
    assert coldframe.inspect(books, implicit=True)["interactions"] == 5000


def test_doubts_the_roster_and_what_is_unreleasable_are_shown(cli, tmp_path):
    (tmp_path / "ratings.csv").write_text("1;1;-1\n1;2;4,5\n2;1;3,125\n")
    (tmp_path / "list.txt").write_text("1\n7\n8\n")
    outcome = cli("inspect", tmp_path / "ratings.csv", "--roster", tmp_path / "list.txt")
    assert outcome.code == 0
    assert "--unrated -1" in outcome.err
    assert "3 users; 1 users with ratings missing" in outcome.out
    assert "--decimal" in outcome.out.partition("unreleasable")[2]
    settled = cli("inspect", tmp_path / "ratings.csv", "--unrated", "-1", "--decimal", ",")
    assert (settled.err, "unreleasable" in settled.out) == ("", False)
