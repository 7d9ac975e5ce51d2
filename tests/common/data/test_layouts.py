"""Publishers' layouts, on made-up rows."""

import zipfile

import pandas as pd
import pytest

from common.config.reading import ReadSettings
from common.data.reader import read_dataset, read_items
from common.errors import InputError

FLAGS = "|".join("0100000010000000000")
MOVIES = '7::Café: "Nord" (1999)::Action|Drama\n'
MOVIELENS = {
    "100K": (
        {"u.data": "1\t7\t4\t9\n", "u.item": f'7|Café: "Nord" (1999)|01-Jan-1999||x|{FLAGS}\n'},
        "latin-1",
        (1, 5),
    ),
    "1M": (
        {"ratings.dat": "1::7::4::9\n", "movies.dat": MOVIES, "users.dat": "1::F::1::1::1"},
        "latin-1",
        (1, 5),
    ),
    "10M": (
        {"ratings.dat": "1::7::4::9\n", "movies.dat": MOVIES, "tags.dat": ""},
        "utf-8",
        (0.5, 5),
    ),
    "CSV": (
        {
            "ratings.csv": "userId,movieId,rating,timestamp\n1,7,4.0,9\n",
            "movies.csv": 'movieId,title,genres\n7,"Café: ""Nord"" (1999)",Action|Drama\n',
            "links.csv": "",
        },
        "utf-8",
        (0.5, 5),
    ),
}


def fill(folder, contents, encoding="utf-8"):
    folder.mkdir(exist_ok=True)
    for name, text in contents.items():
        (folder / name).write_bytes(text.encode(encoding))
    return folder


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("version", MOVIELENS)
def test_movielens_brings_its_items_scale_and_encoding(tmp_path, version, zipped):
    contents, encoding, scale = MOVIELENS[version]
    source = fill(tmp_path / "set", contents | {"README.txt": "Hello"}, encoding)
    if zipped:
        with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
            for file in source.iterdir():
                archive.write(file, f"set/{file.name}")
                archive.writestr(f"__MACOSX/set/._{file.name}", "")
        source = tmp_path / "set.zip"
    dataset = read_dataset(source, ReadSettings())
    assert (dataset.scale, dataset.ratings.values.tolist()) == (scale, [4])
    for items in (dataset.items, read_items(source, ReadSettings())):
        assert items.titles.tolist() == ['Café: "Nord" (1999)']
        assert items.years.tolist() == [1999]
        assert items.tags == [("genres=Action", "genres=Drama")]


def test_given_items_replace_those_of_the_layout(tmp_path):
    source = fill(tmp_path, *MOVIELENS["100K"][:2])
    own = pd.DataFrame({"item": [7], "title": ["Mine"]})
    assert read_dataset(source, ReadSettings(), items=own).items.titles.tolist() == ["Mine"]


def test_a_file_alone_keeps_its_publishers_scale(tmp_path):
    fill(tmp_path, {"u1.base": "1\t7\t4\t9\n1\t8\t6\t9\n"})
    with pytest.raises(InputError, match=r"u1\.base, line 2, .*off the scale 1 to 5"):
        read_dataset(tmp_path / "u1.base", ReadSettings())
    assert read_dataset(tmp_path / "u1.base", ReadSettings(scale="1:6")).scale == (1, 6)


def test_book_crossing_zeros_are_interactions_but_no_ratings(tmp_path):
    contents = {
        "BX-Book-Ratings.csv": '"User-ID";"ISBN";"Book-Rating"\r\n"1";"X";"0"\r\n"1";"02";"8"\r\n',
        "BX-Books.csv": '"ISBN";"Book-Title";"Image-URL-S"\r\n"02";"Où; \\"ici\\"";"x"\r\n',
    }
    dataset = read_dataset(fill(tmp_path, contents, "latin-1"), ReadSettings())
    assert (dataset.ratings.values.tolist(), dataset.scale) == ([8], (1, 10))
    assert (dataset.items.titles.tolist(), dataset.items.tags) == (['Où; "ici"'], [()])
    assert len(read_dataset(tmp_path, ReadSettings(implicit=True)).ratings) == 2


@pytest.mark.parametrize("ids", ["AZZZZZZZZZZZZ,B000000000", "B000000000,AZZZZZZZZZZZZ"])
def test_amazon_files_have_the_user_first_or_second(tmp_path, ids):
    dataset = read_dataset(fill(tmp_path, {"Toys.csv": f"{ids},5.0,9\n"}), ReadSettings())
    assert (dataset.ratings.user_ids.tolist(), dataset.scale) == (["AZZZZZZZZZZZZ"], (1, 5))


def test_recbole_brings_items_and_trust(tmp_path):
    contents = {
        "x.inter": "user_id:token\titem_id:token\n1\t7\n",
        "x.item": 'item_id:token\tmovie_title:token_seq\tclass:token_seq\n7\t"Up\tA B\n',
        "x.net": "source_id:token\ttarget_id:token\n1\t2\n",
    }
    dataset = read_dataset(fill(tmp_path, contents), ReadSettings())
    assert (dataset.items.titles.tolist(), dataset.items.tags) == (
        ['"Up'],
        [("class=A", "class=B")],
    )
    assert dataset.trust.trustees.tolist() == ["2"]


def test_the_parts_of_a_split_are_joined(tmp_path):
    fill(tmp_path, {"train.txt": "0 1 2 3\n1 2\n2 3 4\n", "test.txt": "0 4\n3 0\n"})
    ratings = read_dataset(tmp_path, ReadSettings()).ratings
    pairs = ratings.user_ids[ratings.users] + ratings.item_ids[ratings.items]
    assert sorted(pairs) == ["01", "02", "03", "04", "12", "23", "24", "30"]


def test_a_folder_of_several_tables_asks_for_one(tmp_path):
    with pytest.raises(InputError, match=r"name one of its files: a\.csv, b\.csv"):
        read_dataset(fill(tmp_path, {"a.csv": "1,2\n", "b.csv": "1,2\n"}), ReadSettings())


def test_an_archive_writes_nothing_whatever_its_members_are_called(tmp_path, monkeypatch):
    inner = fill(tmp_path / "inner", {})
    monkeypatch.chdir(inner)
    with zipfile.ZipFile("set.zip", "w") as archive:
        archive.writestr("../ratings.csv", "1,2,3\n")
    assert len(read_dataset("set.zip", ReadSettings()).ratings) == 1
    assert {path.name for path in tmp_path.rglob("*")} == {"inner", "set.zip"}
