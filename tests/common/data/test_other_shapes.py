"""Ratings that are not a row each: matrices, MatrixMarket, Netflix's groups, NumPy's text."""

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse

from common.config.reading import ReadSettings
from common.data import files
from common.data.reader import read_dataset, read_pairs
from common.errors import InputError

DRAW = np.random.default_rng(0)
MATRIX = DRAW.integers(1, 6, (12, 7)) * (DRAW.random((12, 7)) < 0.5)
MATRIX[[0, 4]] = 0
CELLS = {(str(u + 1), str(i + 1), MATRIX[u, i]) for u, i in zip(*MATRIX.nonzero(), strict=True)}
DENSE = pd.DataFrame(MATRIX, pd.Index(range(1, 13), name="user"), list(range(1, 8)))
GAPS = DENSE.replace(0, np.nan)
BARE = {"header": False, "index": False}
WRITERS = {
    "whole.txt": (lambda path: np.savetxt(path, MATRIX, "%d"), {}),
    "floats.txt": (lambda path: np.savetxt(path, MATRIX), {}),
    "gaps.csv": (lambda path: GAPS.to_csv(path, **BARE), {}),
    "pivot.csv": (GAPS.to_csv, {}),
    "declared.csv": (GAPS.to_csv, {"columns": "matrix"}),
    "zeros.csv": (DENSE.to_csv, {}),
    "unnamed.csv": (GAPS.rename_axis(None).to_csv, {}),
    "by-item.csv": (GAPS.T.rename_axis("movieId").to_csv, {}),
    "ids.csv": (lambda path: DENSE.to_csv(path, header=False), {"columns": "user,matrix"}),
    "counted.csv": (
        lambda path: DENSE.replace(0, 99).to_csv(path, header=False),
        {"columns": "_,matrix", "unrated": 99},
    ),
    "no-ids.csv": (lambda path: DENSE.to_csv(path, index=False), {}),
    "spaced.csv": (lambda path: path.write_text(GAPS.to_csv().replace(",", ", ")), {}),
    "pivot.xlsx": (GAPS.to_excel, {}),
    "pivot.parquet": (lambda path: GAPS.rename(columns=str).reset_index().to_parquet(path), {}),
    "sparse.mtx": (lambda path: scipy.io.mmwrite(path, scipy.sparse.coo_array(MATRIX)), {}),
    "dense.mtx": (lambda path: scipy.io.mmwrite(path, MATRIX), {}),
    "turned.mtx": (
        lambda path: scipy.io.mmwrite(path, scipy.sparse.coo_array(MATRIX.T)),
        {"columns": "item,user,rating"},
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_matrix_gives_its_rated_cells(tmp_path, listed, name):
    write, options = WRITERS[name]
    write(tmp_path / name)
    dataset = read_dataset(tmp_path / name, ReadSettings.build(options))
    assert listed(dataset) == CELLS
    has_no_ids = name in (
        "whole.txt",
        "floats.txt",
        "gaps.csv",
        "counted.csv",
        "dense.mtx",
        "no-ids.csv",
    )
    assert bool(dataset.ratings.unreleasable_because) == has_no_ids


@pytest.mark.parametrize("frame", [DENSE, GAPS, GAPS.rename_axis(None)])
def test_a_frame_may_be_a_matrix(listed, frame):
    assert listed(read_dataset(frame, ReadSettings())) == CELLS
    assert listed(read_dataset(frame, ReadSettings(columns="matrix"))) == CELLS


def test_a_narrow_matrix_is_named_and_then_read(read, listed):
    for text in ("user,Up,Heat\na,1,\nb,2,3\n", "user,7,8\na,1,\nb,2,3\n"):
        with pytest.raises(InputError, match="--columns user,matrix"):
            read(text)
        assert sorted(row[2] for row in listed(read(text, columns="user,matrix"))) == [1, 2, 3]


@pytest.mark.parametrize("text", ["5 3 0 1\n4 0 1 0\n0 1 5 4\n", "0 0 1\n0 0 0\n2 1 0\n2 1 3\n"])
def test_a_narrow_matrix_with_no_header_is_not_taken_for_a_table(read, text):
    with pytest.raises(InputError, match="--columns matrix"):
        read(text)
    assert len(read(text, columns="matrix").ratings) == sum(n != "0" for n in text.split())


def test_a_zero_that_could_be_a_rating_must_be_settled(read, listed):
    text = "user,1,2,3,4,5\na,0,,2,,\n"
    with pytest.raises(InputError, match="--unrated 0"):
        read(text)
    assert listed(read(text, unrated=0)) == {("a", "3", 2)}
    assert listed(read(text, unrated="none")) == {("a", "1", 0), ("a", "3", 2)}


def test_lists_are_not_advised_for_a_matrix_and_do_not_read_one(read):
    with pytest.raises(InputError, match="user-by-item matrix") as refusal:
        read("1 2 2 4 5\n2 3 3 1 1\n")
    assert "--columns lists" not in str(refusal.value)
    for index in (False, True):
        with pytest.raises(InputError, match="matrix, not lists"):
            read(DENSE.to_csv(sep=" ", header=False, index=index), columns="lists")


@pytest.mark.parametrize(
    "text", ["1,3,2005-03-11\n2,4\n", "user,item\n1,2\n3,4,5\n", "1 2\n1 3 4\n"]
)
def test_lists_are_not_advised_for_a_table(read, text):
    with pytest.raises(InputError, match="does not have") as refusal:
        read(text)
    assert "--columns lists" not in str(refusal.value)


BANNER = "%%MatrixMarket matrix coordinate {} general\n% a note\n2 2 2\n"


def test_matrix_market_keeps_fractions_and_may_hold_no_values(read, listed):
    assert listed(read(BANNER.format("integer") + "1 2 4.5\n2 1 3")) == {
        ("1", "2", 4.5),
        ("2", "1", 3),
    }
    assert listed(read(BANNER.format("pattern") + "1 2\n2 1\n")) == {("1", "2"), ("2", "1")}


@pytest.mark.parametrize(
    "entries", ["1 2 4\n", "1 2 4\n3 1 3\n", "1 2 4,5\n2 1 3\n", "1 2 x\n2 1 3"]
)
def test_damaged_matrix_market_is_refused(read, entries):
    with pytest.raises(InputError, match="MatrixMarket"):
        read(BANNER.format("real") + entries)


GROUPS = ["7:\n91,3,2005-03-11\n92,5,2005-03-12\n", "8:\n91,4,2005-04-11\n"]
GROUPED = {("91", "7", 3), ("92", "7", 5), ("91", "8", 4)}


@pytest.mark.parametrize("block", [10, 1000])
def test_netflix_ratings_belong_to_the_item_above_them(read, listed, monkeypatch, block):
    monkeypatch.setattr(files, "BLOCK_LENGTH", block)
    dataset = read("\n".join(GROUPS))
    assert (listed(dataset), dataset.scale) == (GROUPED, (1, 5))
    assert dataset.ratings.times[0] == 1110499200
    with pytest.raises(InputError, match=r"line 6, .*'good'"):
        read("".join(GROUPS) + "93,good,2005-04-11\n")


@pytest.mark.parametrize("separator", ["\t", ";", " "])
def test_netflix_groups_may_have_a_title_and_another_separator(read, listed, separator):
    assert listed(read("My films\n\n" + "\n\n".join(GROUPS).replace(",", separator))) == GROUPED


@pytest.mark.parametrize("name", ["training_set/mv_000000{}.txt", "combined_data_{}.txt"])
def test_a_netflix_folder_is_joined_and_brings_its_titles(saved, listed, tmp_path, name):
    for number, text in enumerate(GROUPS):
        saved(text, name.format(number))
    saved("7:\n91\n", "probe.txt")
    saved("7,1999,Café, Nord\n8,NULL,Up\n", "movie_titles.csv", "latin-1")
    dataset = read_dataset(tmp_path, ReadSettings())
    assert listed(dataset) == GROUPED
    assert dataset.items.titles.tolist() == ["Café, Nord", "Up"]
    np.testing.assert_equal(dataset.items.years, [1999, np.nan])


@pytest.mark.parametrize("text", ["7:\n91\n92\n", "7:\n91,2005-03-11\n92,2005-03-11\n"])
def test_netflix_pairs_need_no_rating(saved, text):
    assert read_pairs(saved(text), ReadSettings()).to_numpy().tolist() == [["91", "7"], ["92", "7"]]


@pytest.mark.parametrize("delimiter", [" ", ",", "\t"])
@pytest.mark.parametrize(
    "header", ["item user rating", "item,user,rating", "Mine\nitem, user, rating"]
)
def test_numpys_header_names_the_columns(tmp_path, listed, header, delimiter):
    path = tmp_path / "saved.txt"
    np.savetxt(path, [[1, 7, 4], [2, 7, 3], [3, 8, 5]], delimiter=delimiter, header=header)
    assert listed(read_dataset(path, ReadSettings())) == {
        ("7", "1", 4),
        ("7", "2", 3),
        ("8", "3", 5),
    }
