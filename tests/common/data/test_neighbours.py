"""One user's rows never change how the others' are read, unless the reader says so."""

import json
import random

import pandas as pd
import pytest

from common.config.reading import ReadSettings
from common.data import delimited, files
from common.data.reader import read_dataset
from common.errors import InputError

# Ways to spell a cell, given a small number. Some mislead one of the reader's guesses.
USERS = ["{}", "u{}", "A{}ZZZZZZZZZZ", "B00000000{}", "a{} b", "a{};b", "a{}|b"]
ITEMS = ["{}", "i{}", "B00000000{}", "A{}ZZZZZZZZZZ", "x{} y", "x{};y"]
VALUES = ["{}", "{}.5", "{},5", "{}.125", "{},125", "0", "1", "2", "88125094{}", "2024-01-0{}"]
TIMES = ["{}", "88125094{}", "88125094{}000", "4532{}", "2024010{}", "2024-01-0{}", "0{}/06/2024"]
TIMES += ["2{}/06/2024", "06/2{}/2024"]
HEADER = ["user", "item", "rating", "date"]


def lines_of(user, spellings, separator, count, draw):
    rows = [
        [user, *(draw.choice(ways).format(draw.randint(1, 5)) for ways in spellings)]
        for _ in range(count)
    ]
    return [separator.join(f'"{c}"' if separator in c else c for c in row) for row in rows]


def neighbours(seed):
    """A table, and the same with two versions of one more user's rows."""
    draw = random.Random(seed)
    separator, width = draw.choice([",", ";", "\t", " "]), draw.choice([2, 3, 3, 4, 4])
    columns = [ITEMS, VALUES, TIMES][: width - 1]
    usual = [draw.sample(ways, 1) for ways in columns]
    if width > 2 and draw.random() < 0.2:
        usual[1] = ["0", "1"]
    spelling = draw.choice(USERS)
    if draw.random() < 0.15:
        spelling, usual[0] = "B00000000{}", ["A{}ZZZZZZZZZZ"]
    others = [spelling.format(number) for number in range(1, 5)]
    lines = [line for user in others for line in lines_of(user, usual, separator, 2, draw)]
    header = [separator.join(HEADER[:width])] * (draw.random() < 0.4)
    versions = [lines]
    user = draw.choice([spelling, *USERS]).format(9)
    for _ in range(2):
        at = draw.randrange(width - 1)
        odd = [*usual[:at], draw.sample(columns[at], 1), *usual[at + 1 :]]
        own = lines_of(user, odd, separator, draw.choice([1, 20]), draw)
        place = draw.choice([0, 0, 3, len(lines)])
        versions.append([*lines[:place], *own, *lines[place:]])
    return ["\n".join(header + version) + "\n" for version in versions], user


def others_rows(dataset, user):
    """All that was read of the others, whichever id column was taken for the users."""
    found = dataset.ratings
    values = [1] * len(found) if found.values is None else found.values
    times = [None] * len(found) if found.times is None else found.times
    rows = zip(found.user_ids[found.users], found.item_ids[found.items], values, times, strict=True)
    mark = user.split()[0].split(";")[0].split("|")[0]
    return {row for row in rows if not any(str(cell).startswith(mark) for cell in row[:2])}


def test_two_releasable_neighbours_read_the_others_alike(read, monkeypatch):
    monkeypatch.setattr(delimited, "_SAMPLE_LINES", 12)  # So that one user can fill the sample.
    compared = flagged = 0
    for seed in range(150):
        texts, user = neighbours(seed)
        options = [{}, {}, {"implicit": True}, {"decimal": ","}][seed % 4]
        readings = []
        for text in texts:
            try:
                dataset = read(text, **options)
            except InputError:
                continue
            if dataset.ratings.unreleasable_because:
                flagged += 1
            else:
                readings.append(others_rows(dataset, user))
        compared += len(readings) > 1
        assert all(reading == readings[0] for reading in readings), (seed, texts)
    assert compared > 30
    assert flagged > 30


AMAZON = "B000000001,AZZZZZZZZZZZ{0},5,88125094{0}\n"
DECIDED = {
    "labels": ("1,1,1\n1,2,0\n2,1,0\n2,3,1\n", "--unrated 0", {"unrated": 0}),
    "labels but for one": ("1,1,1\n1,2,0\n2,1,0\n3,3,2\n", "--unrated 0", {"unrated": 0}),
    "separator": ("a;1,b,3\na;2,c,4\n", "--separator", {"separator": ","}),
    "time or rating": ("9,1,5\n1,1,881250949\n", "--columns", {"columns": "user,item,time"}),
    "item first": (
        "x,y1,5,1\n" + "".join(map(AMAZON.format, range(3))),
        "--columns",
        {"columns": "item,user,rating,time"},
    ),
    "lists": ("1 2 3\n2 4 5\n3\n", "--columns lists", {"columns": "lists"}),
    "decimal mark": ("1;1;1,234\n2;1;0,5\n", "--decimal", {"decimal": ","}),
    "day first": (
        "user,item,date\n9,1,13/02/2024\n1,1,01/02/2024\n2,1,03/02/2024\n",
        "--date-format",
        {"date_format": "%d/%m/%Y"},
    ),
}


@pytest.mark.parametrize(("text", "named", "options"), DECIDED.values(), ids=DECIDED)
def test_a_guess_that_one_user_decides_is_told_with_the_option_that_settles_it(
    read, text, named, options
):
    (clause,) = read(text).ratings.unreleasable_because
    assert named in clause
    assert read(text, **options).ratings.unreleasable_because == ()


def test_with_unrated_zero_one_row_valued_two_moves_no_other_row(read, listed):
    labels = "1,1,1\n1,2,0\n2,1,0\n2,3,1\n"
    assert listed(read(labels, unrated=0)) == {("1", "1"), ("2", "3")}
    rows = listed(read(labels + "3,3,2\n", unrated=0))
    assert {row[:2] for row in rows} == {("1", "1"), ("2", "3"), ("3", "3")}


@pytest.mark.parametrize(
    "text",
    [
        "1\t1\t5\t881250949\n1\t2\t3\t881250950\n2\t1\t1\t881250951\n",
        "1::1::5::881250949\n2::1::3::881250950\n",
        "user,item,rating\nAnn Lee,a;b,4.5\nBo,c,0\nCy,c,3\n",
        "1 1\n1 2\n2 1\n",
        "1,1,1\n2,1,1\n",
        "user,item,label\n1,1,1\n1,2,0\n2,1,1\n",
        "user;item;rating;date\n1;1;4,5;13.02.2024\n2;1;3;14.02.2024\n2;2;3;01.02.2024\n",
        "".join(map(AMAZON.format, range(3))),
        "1 2 3 4\n2 4\n3 1 2\n4 1 2 3 4 5\n",
        "7:\n1,3,2005-03-11\n",
        "user,1,2,3,4,5\na,1,,2,,\nb,,3,,,5\n",
        'user,item,review,rating\n1,1,"so\nwell, it is, as ever, fine\nso",3\n2,1,x,4\n',
    ],
)
def test_ordinary_files_are_releasable(read, text):
    assert read(text).ratings.unreleasable_because == ()


def test_a_unit_of_time_is_judged_for_each_user_alone(read):
    times = read("user,item,date\n1,1,1706659200\n2,1,1706659200000\n3,1,45322\n").ratings.times
    assert times.tolist() == [1706659200] * 3


def test_stray_quotes_that_swallow_rows_are_told(read):
    dataset = read('user\titem\tnote\trating\n9\t1\t"a\t3\n1\t1\tb c\t4\n9\t2\td"\t3\n2\t1\tx\t4\n')
    assert "quotes" in dataset.ratings.unreleasable_because[0]


def test_rows_that_are_skipped_as_titles_are_told(read):
    assert "above its header" in read("u1,i1\nuser,item\nu2,i2\n").ratings.unreleasable_because[0]


def test_keys_that_one_user_decides_are_told(read, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_LENGTH", 30)
    records = [{"user": 9, "item": n} for n in range(4)] + [{"user": 1, "item": 1, "rating": 3}]
    assert "keys" in read("\n".join(map(json.dumps, records))).ratings.unreleasable_because[0]


def test_one_id_in_a_frame_does_not_respell_another(listed):
    frame = pd.DataFrame({"user": pd.Series([True, 1], dtype=object), "item": [1, 2]})
    assert ("1", "2") in listed(read_dataset(frame, ReadSettings()))


def test_a_guess_about_the_trust_file_counts_too(saved):
    ratings, trust = saved("1,1,5\n2,1,3\n"), saved("1;2;1,234\n2;1;0,5\n", "trust.csv")
    (clause,) = read_dataset(ratings, ReadSettings(), social=trust).ratings.unreleasable_because
    assert "trust file" in clause
