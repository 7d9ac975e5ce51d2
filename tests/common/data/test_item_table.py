import numpy as np
import pandas as pd
import pytest

from common.config.reading import ReadSettings
from common.data.reader import read_items
from common.errors import InputError


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "items.csv").write_text(text, encoding="utf-8")
        return read_items(tmp_path / "items.csv", ReadSettings.build(options))

    return read


def test_each_column_becomes_the_kind_of_feature_it_holds(read):
    items = read(
        "ID,Name,Genres,Brand,shelf_id,Price,Release Date,Description\n"
        '007,=1+1,"Sci-Fi, Drama","Smith, Sons",12,$3.50,01-Jan-1995,Long words\n'
        "7,<script> (2001),(no genres listed),,13,n/a,,More words\n"
    )
    assert items.ids.tolist() == ["007", "7"]
    assert items.titles.tolist() == ["=1+1", "<script> (2001)"]
    assert items.years.tolist() == [1995, 2001]
    first = ("genres=Sci-Fi", "genres=Drama", "brand=Smith, Sons", "shelf_id=12")
    assert items.tags == [first, ("shelf_id=13",)]
    np.testing.assert_equal(items.numbers, {"price": np.array([3.5, np.nan])})


@pytest.mark.parametrize("price", ["1200.5", "1,200.5", "1200,5", "1.200,5", "1\xa0200,5 €"])
def test_numbers_may_be_spelled_in_any_locale(read, price):
    assert read(f"item;price\n1;{price}\n").numbers["price"].tolist() == [1200.5]


def test_a_word_among_numbers_is_named_unless_the_column_holds_tags(read):
    text = "item,size\n1,10\n2,12\n3,XL\n"
    with pytest.raises(InputError, match=r"line 4, column 'size': 'XL'.*--tag-columns"):
        read(text)
    assert read(text, tag_columns="Size").tags == [("size=10",), ("size=12",), ("size=XL",)]


def test_tags_may_be_lists_in_a_frame_or_in_the_files_it_writes(tmp_path):
    frame = pd.DataFrame({"item": [1, 2], "genres": [["A", "Children's"], []]})
    frame.to_csv(tmp_path / "i.csv")
    frame.to_parquet(tmp_path / "i.parquet")
    frame.to_json(tmp_path / "i.jsonl", orient="records", lines=True)
    for source in (frame, *tmp_path.iterdir()):
        items = read_items(source, ReadSettings())
        assert (items.tags, items.numbers) == ([("genres=A", "genres=Children's"), ()], {})


def test_a_table_may_have_no_header_or_only_ids(read):
    items = read("1,Up,A|B\n2,Down,A\n")
    assert (items.titles.tolist(), items.tags[1]) == (["Up", "Down"], ("column 3=A",))
    assert read("item\n1\n2\n").ids.tolist() == read("1\n2\n").ids.tolist() == ["1", "2"]


def test_the_last_row_of_a_repeated_item_wins(read):
    assert read("item,title\n1,Old\n1,New\n").titles.tolist() == ["New"]


def test_a_row_of_totals_is_no_item(read):
    with pytest.raises(InputError, match=r"line 3, .*totals"):
        read("item,price\n1,2\nTotal,2\n")
