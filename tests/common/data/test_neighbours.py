"""One user's rows never change how the others' are read, unless the reader says so."""

import json
import random
from contextlib import suppress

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


def rows_of(users, draw):
    return [(u, i, draw.randint(1, 5)) for u in users for i in draw.sample(range(1, 10), 2)]


def with_own(lines, owns, draw, join="\n".join):
    places = [0, draw.choice([0, 3, len(lines)])]
    added = ([*lines[:at], *own, *lines[at:]] for at, own in zip(places, owns, strict=True))
    return [join(version) for version in (lines, *added)]


def quoted_neighbours(draw):
    """Users quote and pad their fields each in their own way."""
    ways = ["{}", '"{}"', ' "{}"', '  "{}"', '\t"{}"', '"{}" ', '{}"', '"{}"x', '{} "a"']

    def lines(users):
        first, second = draw.choice(ways), draw.choice(ways)
        return [f"{first.format(u)},{second.format(i)}" for u, i, _ in rows_of(users, draw)]

    texts = with_own(lines("123"), [lines("9") + [""] * draw.randrange(2) for _ in "ab"], draw)
    return [f"user,item\n{text}" for text in texts], "9", {}


def json_neighbours(draw):
    """Users name their keys each in their own way, and leave some out."""

    def lines(users):
        ids = draw.choice([("user", "item")] * 4 + [("userId", "itemId"), ("item", "movie")])
        values = draw.sample(["score", "rating", "label", "time", "note"], draw.randrange(2))
        rows = rows_of(users, draw)
        return [json.dumps(dict(zip([*ids, *values], row, strict=False))) for row in rows]

    options = draw.choice([{}, {"unrated": "empty"}, {"unrated": "empty"}])
    return with_own(lines("123"), [lines("9"), lines("9")], draw), "9", options


def market_neighbours(draw):
    banner = f"%%MatrixMarket matrix coordinate real {draw.choice(['general', 'symmetric'])}"

    def lines(users):
        return [f"{u} {i} {r}" for u, i, r in rows_of(users, draw)]

    def join(entries):
        return "\n".join([banner, f"99 99 {len(entries)}", *entries, ""])

    return with_own(lines([11, 12, 13]), [lines([99]), lines([99])], draw, join), "99", {}


def named_neighbours(draw):
    """One user, and that user's items, are called as columns are."""
    user = draw.choice(["visitor", "movie", "user", "# a"])
    columns = draw.choice(["user,matrix", "user,item,rating", "user,item", None])

    def lines(users, items):
        if columns == "user,matrix":
            return [",".join([u, *map(str, draw.choices(range(6), k=3))]) for u in users]
        rows = [[u, draw.choice(items), str(r)] for u, _, r in rows_of(users, draw)]
        return [",".join(row[: 2 if columns == "user,item" else 3]) for row in rows]

    owns = [lines([user], ["user", "film", "i1"])[:1] for _ in "ab"]
    options = {"columns": columns, "scale": draw.choice([None, "1:5"])}
    return with_own(lines(["u1", "u2", "u3"], ["i1", "i2", "i3"]), owns, draw), user, options


def all_rows(dataset):
    found = dataset.ratings
    values = [1] * len(found) if found.values is None else found.values
    times = [None] * len(found) if found.times is None else found.times
    return zip(found.user_ids[found.users], found.item_ids[found.items], values, times, strict=True)


def others_rows(dataset, user):
    """All that was read of the others, whichever id column was taken for the users."""
    rows = all_rows(dataset)
    mark = user.split()[0].split(";")[0].split("|")[0]
    return {row for row in rows if not any(str(cell).startswith(mark) for cell in row[:2])}


@pytest.mark.parametrize(
    "generate", [quoted_neighbours, json_neighbours, market_neighbours, named_neighbours]
)
def test_no_format_lets_one_user_change_the_others_rows(read, generate):
    compared = 0
    for seed in range(70):
        texts, user, options = generate(random.Random(seed))
        readings = []
        for text in texts:
            with suppress(InputError):
                dataset = read(text, **options)
                if not dataset.ratings.unreleasable_because:
                    readings.append({row for row in all_rows(dataset) if user not in row[0]})
        compared += len(readings) > 1
        assert all(reading == readings[0] for reading in readings), (seed, texts)
    assert compared > 8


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
        '{"user":1,"item":1,"rating":3,"note":"a"}\n{"item":1,"user":2,"rating":4}\n',
        "Ratings of May,by me\nuser,item,rating\n1,1,3\n",
        "# user, film, stars: exported\n1,1,3\n2,1,4\n",
        "item,user\na,b\nc,d\n",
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
    for text, columns in [("# a,b\n1,2\n", None), ("# a,1,1\nb,2,2\n", "user,matrix")]:
        assert "lie above" in read(text, columns=columns).ratings.unreleasable_because[0]
    assert "above its header" in read("u1,i1\nuser,item\nu2,i2\n").ratings.unreleasable_because[0]


def test_keys_that_one_user_decides_are_told(read, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_LENGTH", 30)
    records = [{"user": 9, "item": n} for n in range(4)] + [{"user": 1, "item": 1, "rating": 3}]
    assert "keys" in read("\n".join(map(json.dumps, records))).ratings.unreleasable_because[0]


def test_json_records_name_a_role_in_one_way_unless_an_option_chooses(read, listed):
    text = '{"user":1,"item":1,"score":2}\n{"user":9,"item":1,"rating":5}\n'
    with pytest.raises(InputError, match=r"line 1: .*'score' here and 'rating'.*--rating-column"):
        read(text, unrated="empty")
    chosen = read(text, unrated="empty", rating_column="score")
    assert (listed(chosen), chosen.ratings.unreleasable_because) == ({("1", "1", 2)}, ())


def test_a_json_key_needs_two_users(read):
    lines = ['{"user":1,"item":1}', '{"user":2,"item":1,"rating":3}']
    assert "'rating'" in read("\n".join(lines), unrated="empty").ratings.unreleasable_because[0]
    lines.append('{"user":3,"item":1,"rating":4}')
    assert read("\n".join(lines), unrated="empty").ratings.unreleasable_because == ()


def test_spaces_before_a_quote_are_skipped(read, listed):
    assert (
        listed(read('user,item\n1,  "a"\n')) == listed(read('user,item\n "1",a\n')) == {("1", "a")}
    )


def test_a_symmetric_matrix_is_refused_as_ratings_and_told_as_trust(read, saved):
    text = "%%MatrixMarket matrix coordinate real symmetric\n2 2 1\n2 1 3\n"
    with pytest.raises(InputError, match="save it as general"):
        read(text)
    dataset = read_dataset(saved("1,1,5\n2,1,3\n"), ReadSettings(), social=saved(text, "t.mtx"))
    assert sorted(dataset.trust.trusters) == ["1", "2"]
    assert "not symmetric" in dataset.ratings.unreleasable_because[0]


def test_a_row_that_could_be_a_header_is_refused_or_told(read):
    with pytest.raises(InputError, match=r"line 1: .* a header or a row"):
        read("movie,user,5\nu1,i1,3\n", columns="user,item,rating")
    for text, columns in [
        ("movie,user,5\nu1,i1,3\n", None),
        ("movie,user\nu1,i1\n", "user,item"),
        ("movie user\nu1 i1\n", "lists"),
        ("visitor,5,4,3\nu1,1,2,3\n", "user,matrix"),
    ]:
        assert "header could be" in read(text, columns=columns).ratings.unreleasable_because[0]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("item,user,rating\n7,a,3\n", {"columns": "user,item,rating"}),
        ("user,item,0\na,7,3\n", {"rating_column": "0"}),
        ("user,7,8\na,3,\n", {"columns": "user,matrix", "scale": "1:5"}),
        (",7,8\na,3,\n", {"columns": "user,matrix"}),
        ("visitor,0,0,0,0,0,0,0\na,0,0,0,0,0,0,3\n", {"columns": "user,matrix"}),
    ],
)
def test_a_first_line_that_can_be_only_one_thing_is_releasable(read, listed, text, options):
    dataset = read(text, **options)
    assert (listed(dataset), dataset.ratings.unreleasable_because) == ({("a", "7", 3)}, ())


def test_one_id_in_a_frame_does_not_respell_another(listed):
    frame = pd.DataFrame({"user": pd.Series([True, 1], dtype=object), "item": [1, 2]})
    assert ("1", "2") in listed(read_dataset(frame, ReadSettings()))


def test_a_guess_about_the_trust_file_counts_too(saved):
    ratings, trust = saved("1,1,5\n2,1,3\n"), saved("1;2;1,234\n2;1;0,5\n", "trust.csv")
    (clause,) = read_dataset(ratings, ReadSettings(), social=trust).ratings.unreleasable_because
    assert "trust file" in clause
