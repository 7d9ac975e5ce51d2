"""A table written in each format, by another library, reads back the same."""

import csv
import json
import tarfile
import unicodedata

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from common.config.reading import ReadSettings
from common.data.reader import read_ratings
from common.data.writing import write_csv
from common.errors import InputError

COLUMNS = ["user", "item", "rating", "timestamp"]
TOKENS = st.from_regex(r"[a-cN]{0,2}[0-9]{1,12}", fullmatch=True) | st.sampled_from(["0", "007"])
ANY_TEXT = (
    st.text("ab01 ,;|\t\n\"'=+-@.é漢", min_size=1, max_size=6)
    .map(lambda text: unicodedata.normalize("NFC", text).strip())
    .filter(bool)
)
# These stay as written only where the writer guards them.
TEXT = ANY_TEXT.filter(lambda text: text[0] not in "'=") | st.sampled_from(["NA", "nan", "7.0"])


def tables(ids):
    ratings = st.integers(-20, 20).map(lambda half: half / 2)
    row = st.tuples(ids, ids, ratings, st.integers(10**8, 2 * 10**9))
    return st.lists(row, min_size=1, max_size=12, unique_by=lambda row: row[:2])


def delimited(**style):
    return lambda frame, path: frame.to_csv(path, index=False, **style)


def tarred(frame, path):
    frame.to_csv(path.with_name("inner.csv"), index=False)
    with tarfile.open(path, "w:gz") as archive:
        archive.add(path.with_name("inner.csv"), "set/inner.csv")


def json_lines(frame, path):
    path.write_text("\n".join(map(json.dumps, frame.to_dict("records"))))


def double_colons(frame, path):
    path.write_text("".join("::".join(map(str, row)) + "\n" for row in frame.to_numpy()))


RECBOLE = ["user_id:token", "item_id:token", "rating:float", "timestamp:float"]
FORMATS = {
    "plain.csv": (TEXT, delimited()),
    "quoted.csv": (TEXT, delimited(quoting=csv.QUOTE_ALL, lineterminator="\r\n")),
    "excel.csv": (TEXT, delimited(sep=";", decimal=",", encoding="utf-8-sig")),
    "tabs.tsv": (TEXT, delimited(sep="\t")),
    "bare.csv": (TOKENS, delimited(header=False)),
    "spaces.txt": (TOKENS, delimited(sep=" ", header=False)),
    "colons.dat": (TOKENS, double_colons),
    "atomic.inter": (TOKENS, delimited(sep="\t", header=RECBOLE)),
    **{f"packed.csv.{end}": (TOKENS, delimited()) for end in ("gz", "bz2", "xz", "zip")},
    "packed.tar.gz": (TOKENS, tarred),
    "lines.jsonl": (TEXT, json_lines),
    "table.parquet": (TEXT, lambda frame, path: frame.to_parquet(path)),
    "book.xlsx": (TEXT, lambda frame, path: frame.to_excel(path, index=False)),
    "ours.csv": (ANY_TEXT, write_csv),
}


def read_back(source):
    found = read_ratings(source, ReadSettings())
    columns = [found.user_ids[found.users], found.item_ids[found.items], found.values, found.times]
    assert found.user_ids.tolist() == sorted(set(columns[0]))
    return list(zip(*(column for column in columns if column is not None), strict=True))


@pytest.mark.parametrize("name", FORMATS)
@settings(max_examples=15)
@given(st.data())
def test_a_table_reads_back_the_same(tmp_path_factory, name, data):
    ids, write = FORMATS[name]
    rows, path = data.draw(tables(ids)), tmp_path_factory.getbasetemp() / name
    write(pd.DataFrame(rows, columns=COLUMNS), path)
    assert read_back(path) == rows


@given(tables(TEXT))
def test_a_frame_reads_back_the_same(rows):
    assert read_back(pd.DataFrame(rows, columns=COLUMNS)) == rows


@given(st.dictionaries(TOKENS, st.lists(TOKENS, min_size=1, unique=True), min_size=1))
def test_lists_read_back_the_same(tmp_path_factory, lists):
    path = tmp_path_factory.getbasetemp() / "lists.txt"
    path.write_text("".join(f"{user} {' '.join(items)}\n" for user, items in lists.items()))
    found = read_ratings(path, ReadSettings(columns="lists"))
    pairs = list(zip(found.user_ids[found.users], found.item_ids[found.items], strict=True))
    assert pairs == [(user, item) for user, items in lists.items() for item in items]


def test_the_right_worksheet_is_found_and_its_rows_are_named(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "book.xlsx"
    book.active.append(["Read the next sheet"])
    sheet = book.create_sheet("Data")
    for row in (["Survey"], [], ["User ID", "Item ID", "Stars"], [196, "007", 4.5], [], [1, 2, 3]):
        sheet.append(row)
    book.save(path)
    assert read_back(path) == [("196", "007", 4.5), ("1", "2", 3)]
    sheet.append([1, 3, "good"])
    book.save(path)
    with pytest.raises(InputError, match="sheet 'Data', row 7, column 'Stars': 'good'"):
        read_back(path)


@pytest.mark.parametrize("name", [n for n in FORMATS if n.startswith(("packed", "table", "book"))])
def test_a_cut_off_file_is_refused(tmp_path, name):
    path = tmp_path / name
    FORMATS[name][1](pd.DataFrame([(n, n * 7, 3, n) for n in range(300)], columns=COLUMNS), path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=f"{name}.* cut off"):
        read_back(path)
