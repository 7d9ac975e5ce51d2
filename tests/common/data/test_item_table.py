import numpy as np
import pandas as pd
import pytest

from common.config.reading import ReadSettings
from common.data.features import FeatureEncoder
from common.data.reader import read_dataset, read_items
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


def test_vectors_are_numbers_in_a_frame_and_in_the_files_it_writes(tmp_path):
    vectors = np.array([[1.5, -0.25], [0, 2], [np.nan, np.nan]])
    frame = pd.DataFrame({"item": [1, 2, 3], "text": [*vectors[:2].tolist(), None]})
    frame.to_csv(tmp_path / "lists.csv")
    frame.assign(text=[*vectors[:2], None]).to_csv(tmp_path / "arrays.csv")
    frame.to_parquet(tmp_path / "i.parquet")
    frame.to_json(tmp_path / "i.jsonl", orient="records", lines=True)
    (tmp_path / "i.item").write_text("item_id:token\ttext:float_seq\n1\t1.5 -0.25\n2\t0 2\n3\t\n")
    for source in (frame, *tmp_path.iterdir()):
        items = read_items(source, ReadSettings())
        assert items.tags == [()] * 3
        np.testing.assert_equal(items.numbers, {"text[0]": vectors[:, 0], "text[1]": vectors[:, 1]})


def test_lists_of_codes_stay_tags():
    frame = pd.DataFrame({"item": [1, 2], "genre_ids": [[1, 1], [2, 2]], "cast": [[5, 6], [6, 7]]})
    assert read_items(frame, ReadSettings()).tags[0] == ("genre_ids=1", "cast=5", "cast=6")


@pytest.mark.parametrize("vector", ["[0.5]", "[0.5 ... 0.1]", "[0.5 x]"])
def test_a_broken_vector_is_named(read, vector):
    with pytest.raises(InputError, match="line 3, column 'text'"):
        read(f"item,text\n1,[0.5 0.1]\n2,{vector}\n")


@pytest.mark.parametrize("mark", ["\N{EM DASH}", "Unknown", "TBD", "N.A.", "#N/A", "--"])
def test_a_placeholder_among_numbers_is_unknown(read, mark):
    items = read(f"item,price\n1,$2\n2,{mark}\n3,{mark}\n")
    np.testing.assert_equal(items.numbers, {"price": [2, np.nan, np.nan]})


def test_unknown_among_words_is_a_tag(read):
    assert read("item,type\n1,TV\n2,Unknown\n").tags[1] == ("type=Unknown",)


@pytest.mark.parametrize(
    "text", ["1 0 1\n0 1 1\n1 0 0\n", "0.25 1.5\n-0.5 2\n", "2 9\n2 8\n3 7\n3 6\n"]
)
def test_a_table_with_no_ids_is_refused(read, text):
    with pytest.raises(InputError, match="no id column"):
        read(text)


@pytest.mark.parametrize("text", ["1,1991,Up, Up\n2,1992,B\n", '1,1991,"Up, Up"\n2,1992,B\n'])
def test_the_year_may_come_before_the_title(read, text):
    items = read(text)
    assert (items.titles.tolist(), items.years.tolist()) == (["Up, Up", "B"], [1991, 1992])


@pytest.mark.parametrize("isbn", ["", "113"])
def test_of_several_ids_the_one_that_the_ratings_use_is_taken(saved, tmp_path, isbn):
    saved("user_id,book_id,rating\n1,2,5\n", "ratings.csv")
    books = f"book_id,isbn,original_publication_year\n1,111,1991.0\n2,11X,-750.0\n3,{isbn},\n4,9,\n"
    saved(books, "books.csv")
    items = read_dataset(tmp_path, ReadSettings()).items
    assert items.ids.tolist() == ["1", "2", "3", "4"]
    assert items.years[:2].tolist() == [1991, -750]
    assert list(FeatureEncoder.fit(items).quantiles) == ["original_publication_year"]
