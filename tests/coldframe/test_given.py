"""What is given to a run gives the clean file's result, or a message that names the cause."""

import io
import json
import shutil
import warnings

import numpy as np
import pandas as pd
import pytest

import coldframe
from coldframe import InputError

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
QUICK = {"privacy": "none", "rounds": 5, "dim": 4, "seed": 0}
USERS, ITEMS = 10, 16


def _ratings():
    """Users and items are both numbered from 1. Odd users like the odd items, the comedies."""
    users, items = (part.ravel() + 1 for part in np.indices((USERS, ITEMS)))
    spread = np.random.default_rng(0).integers(3, size=len(users))
    stars = np.where((users + items) % 2, 1 + spread, 5 - spread)
    frame = pd.DataFrame({"user": users, "item": items, "rating": stars})
    tested = (items - users) % 5 == 0
    return frame[~tested].reset_index(drop=True), frame[tested].reset_index(drop=True)


HISTORY, TEST = _ratings()
TABLE = pd.DataFrame(
    {
        "item": range(1, ITEMS + 1),
        "genres": ["Comedy", "Drama"] * (ITEMS // 2),
        "length": range(ITEMS),
    }
)
NEW = pd.DataFrame({"item": ["a", "b"], "genres": ["Comedy", "Drama"], "length": 8})
NEW_PAIRS = pd.DataFrame({"user": 1, "item": ["a", "b"]})


def spelled(frame, column, form, rows=slice(None)):
    texts = frame[column].astype(str).to_numpy(object)
    texts[rows] = [form.format(value) for value in frame[column].to_numpy()[rows]]
    return frame.assign(**{column: texts})


def swapped(frame):
    return frame.assign(user=frame["item"], item=frame["user"])


def saved(frame, path, **options):
    frame.to_csv(path, index=False, **options)
    return path


@pytest.fixture(scope="module")
def train(tmp_path_factory):
    def train(data=HISTORY, **options):
        defaults = {
            "items": TABLE,
            "scale": "1:5",
            **({} if "test" in options else {"split": "none"}),
        }
        with warnings.catch_warnings(action="ignore"):
            return coldframe.train(
                data, out=tmp_path_factory.mktemp("run"), **QUICK | defaults | options
            )

    return train


@pytest.fixture(scope="module")
def run(train):
    return train()


@pytest.fixture(scope="module")
def worded(train):
    """A run whose ids are words, and the function that turns a table's ids into them."""

    def words(frame):
        return spelled(spelled(frame, "user", "u{}"), "item", "film{}")

    return train(words(HISTORY), items=spelled(TABLE, "item", "film{}")), words


@pytest.mark.parametrize("column", ["user", "item"])
@pytest.mark.parametrize(
    ("form", "rows"), [("{}.0", slice(None)), ("{}.00", slice(0, None, 3)), ("{:.1e}", slice(None))]
)
def test_whole_numbers_written_as_floats_give_the_clean_result(run, column, form, rows):
    history, test = (spelled(frame, column, form, rows) for frame in (HISTORY, TEST))
    clean = run.predict(TEST, HISTORY)["prediction"]
    assert run.predict(test, HISTORY)["prediction"].equals(clean)
    assert run.predict(test, HISTORY)[column].tolist() == test[column].tolist()
    assert run.evaluate(test, HISTORY) == run.evaluate(TEST, HISTORY)
    if column == "user" and rows.step:  # A run knows no users, so nothing settles a mixture.
        with pytest.warns(UserWarning, match=r"both user '1\.00' and user '1'"):
            run.recommend(history)
        return
    assert run.predict(TEST, history)["prediction"].to_numpy() == pytest.approx(clean, abs=1e-5)
    assert set(run.recommend(history, user=2)["item"]) == {"2", "7", "12"}


def test_two_spellings_of_a_pair_are_one_rating(run):
    again = spelled(HISTORY[:3], "item", "{}.0")
    history = pd.concat(
        [HISTORY.assign(rating=HISTORY["rating"].mask(HISTORY.index < 3, 3)), again]
    )
    assert run.recommend(history, user=1).equals(run.recommend(HISTORY, user=1))


def test_the_float_ids_of_an_item_table_are_not_new_items(run):
    table = spelled(TABLE, "item", "{}.0")
    assert run.recommend(HISTORY, items=table).equals(run.recommend(HISTORY))


def test_of_two_id_columns_the_runs_own_is_taken(run):
    def books(table):
        return table.rename(columns={"item": "book_id"}).assign(
            isbn="0-" + table["item"].astype(str)
        )

    clean = run.recommend(HISTORY, items=NEW)
    assert run.recommend(HISTORY, items=books(pd.concat([TABLE, NEW]))).equals(clean)
    with pytest.warns(UserWarning, match="taken from column 'isbn'"):
        run.recommend(HISTORY, items=books(NEW))


def test_a_catalogue_with_both_spellings_keeps_them_apart(train):
    twin = pd.DataFrame({"item": ["1.0"], "genres": "Drama", "length": 3})
    found = train(items=pd.concat([TABLE, twin])).recommend(HISTORY, user=2)
    assert set(found["item"]) == {"1.0", "2", "7", "12"}


@pytest.mark.parametrize(("column", "form"), [("item", "{:03}"), ("user", "{:03}")])
def test_leading_zeros_are_refused_or_named(run, column, form):
    for use in (run.predict, run.evaluate):
        with pytest.raises(InputError, match=rf"{column} '001' where .* has '1'"):
            use(spelled(TEST, column, form), HISTORY)
        with pytest.warns(UserWarning, match=r"'001'") as said:
            use(spelled(TEST, column, form, slice(1)), HISTORY)
        assert "count as different" in str(said[0].message)


def test_another_case_is_refused_in_every_input(worded):
    run, words = worded
    history, shouted = words(HISTORY), spelled(words(HISTORY), "item", "{}").map(str).map(str.upper)
    for arguments in (
        {"history": shouted},
        {"history": history, "user": "U2"},
        {"history": history, "items": spelled(TABLE, "item", "FILM{}")},
    ):
        with pytest.raises(InputError, match="spell them alike"):
            run.recommend(**arguments)


def test_items_that_are_all_unknown_are_refused_and_some_are_counted(run):
    with pytest.raises(InputError, match="no item of --history is known"):
        run.recommend(spelled(HISTORY, "item", "tt{}"))
    with pytest.raises(InputError, match="no item of --test is known"):
        run.evaluate(spelled(TEST, "item", "tt{}"), HISTORY)
    with pytest.warns(UserWarning, match="no item of --pairs is known"):
        run.predict(spelled(TEST, "item", "tt{}"), HISTORY)
    with pytest.warns(UserWarning, match="2 of the 18 items of --history"):
        run.recommend(spelled(HISTORY, "item", "tt{}", slice(2)))


def test_new_users_new_items_and_no_history_still_work(run, tmp_path):
    history = pd.DataFrame({"user": "new", "item": ["a", "b"], "rating": [5, 1]})
    assert len(run.recommend(history, items=NEW)) == 10
    with pytest.warns(UserWarning, match="no user of --pairs is known"):
        assert len(run.predict(TEST.assign(user=TEST["user"] + 100), HISTORY)) == len(TEST)
    with pytest.warns(UserWarning, match="not personal"):
        without, *empty = (
            run.recommend(history, user=1)
            for history in (None, HISTORY[:0], saved(HISTORY[:0], tmp_path / "empty.csv"))
        )
    assert all(without.equals(found) for found in empty)


@pytest.mark.parametrize(
    "user", [2, 2.0, np.float32(2), np.int64(2), "2.0", " 2", np.array(2), [2, 2.0]]
)
def test_a_user_may_be_any_number(run, user):
    assert run.recommend(HISTORY, user=user).equals(run.recommend(HISTORY, user="2"))


@pytest.mark.parametrize(
    "users", [[1, 2], (1, "2"), {2, 1}, np.array([1.0, 2]), pd.Series([1, 2, 1])]
)
def test_a_list_of_users_is_served(run, users):
    found = run.recommend(HISTORY, user=users, top=2)
    assert found["user"].tolist() == ["1", "1", "2", "2"]


@pytest.mark.parametrize("user", [[], np.nan, pd.NA, True, "", [1, None], [[1]], {1: 2}, HISTORY])
def test_what_is_no_user_is_refused(run, user):
    with pytest.raises(InputError, match="expected an id"):
        run.recommend(HISTORY, user=user)


def test_trust_edges_are_matched_to_the_runs_users(train, run):
    edges = pd.DataFrame({"truster": range(1, USERS), "trustee": range(2, USERS + 1)})
    social = train(social=edges)
    clean = social.predict(TEST, HISTORY, social=edges)
    assert not clean.equals(social.predict(TEST, HISTORY))
    floats = spelled(spelled(edges, "truster", "{}.0"), "trustee", "{}.0")
    assert social.predict(TEST, HISTORY, social=floats).equals(clean)
    with pytest.raises(InputError, match="no user of --social is known"):
        social.predict(TEST, HISTORY, social=spelled(edges, "trustee", "u{}"))
    with pytest.warns(UserWarning, match="--social changes nothing"):
        run.predict(TEST, HISTORY, social=edges)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda stars: 2 * stars, "rating of 10"),
        (lambda stars: stars.replace(2, -1), "--unrated -1"),
        (lambda stars: stars - 0.5, "--scale 0.5:5"),
        (lambda stars: (stars - 1) / 4, "rating of 0"),
    ],
)
def test_another_scale_is_refused(run, change, cause):
    with pytest.raises(InputError, match=f"--test .*{cause}"):
        run.evaluate(TEST.assign(rating=change(TEST["rating"])), HISTORY)
    with pytest.raises(InputError, match=f"--history .*{cause}"):
        run.recommend(HISTORY.assign(rating=change(HISTORY["rating"])))


def test_the_advised_options_work(run):
    marked = HISTORY.assign(rating=HISTORY["rating"].replace(2, -1))
    rated = HISTORY[HISTORY["rating"] != 2]
    assert run.recommend(marked, unrated="-1").equals(run.recommend(rated))
    assert len(run.recommend(HISTORY.assign(rating=HISTORY["rating"] - 0.5), scale="0.5:5"))
    with pytest.raises(InputError, match="--scale 1:10 is not the model's"):
        run.recommend(HISTORY, scale="1:10")


def test_a_smaller_scale_inside_the_runs_is_noticed(train):
    run = train(HISTORY.assign(rating=2 * HISTORY["rating"]), scale="0:10")
    with pytest.raises(InputError, match=r"only from 0.2 to 1"):
        run.recommend(HISTORY.assign(rating=HISTORY["rating"] / 5))
    with pytest.warns(UserWarning, match="only from 1 to 5"):
        run.recommend(HISTORY)
    assert len(run.recommend(HISTORY, scale="0:10"))
    with pytest.raises(InputError, match="--scale 1:5 is not the model's"):
        run.recommend(HISTORY, scale="1:5")
    with pytest.raises(InputError, match="--test has ratings only from"):
        train(scale="0:5", test=TEST.assign(rating=TEST["rating"] / 5))


def test_a_scale_that_was_read_off_the_ratings_may_be_passed_a_little(train, tmp_path):
    run = train(HISTORY[HISTORY["rating"] < 5], scale=None)
    release = coldframe.load(shutil.copytree(run.path / "release", tmp_path / "alone"))
    with pytest.warns(UserWarning, match="rating of 5"):
        assert release.evaluate(TEST, HISTORY)["count"] == len(TEST)
    with pytest.raises(InputError, match="rating of 10"):
        release.recommend(HISTORY.assign(rating=2 * HISTORY["rating"]))


def test_test_pairs_in_the_history_are_left_out_and_counted(run, cli, tmp_path):
    history = pd.concat([HISTORY, spelled(TEST[:4], "item", "{}.0")])
    with pytest.warns(UserWarning, match=f"4 of the {len(TEST)} ratings"):
        found = run.evaluate(TEST, history)
    assert found == run.evaluate(TEST[4:], history) | {"test_pairs_in_history": 4}
    with pytest.raises(InputError, match="every rating of --test is also in --history"):
        run.evaluate(TEST, pd.concat([HISTORY, TEST]))
    files = (
        "--test",
        saved(TEST, tmp_path / "t.csv"),
        "--history",
        saved(history, tmp_path / "h.csv"),
    )
    with warnings.catch_warnings(action="always"):
        assert "Left out: 4" in cli("evaluate", run.path, *files).out
        constant = saved(TEST.assign(prediction=3), tmp_path / "p.csv")
        outside = json.loads(cli("evaluate", "--predictions", constant, *files, "--json").out)
    assert (outside["count"], outside["test_pairs_in_history"]) == (len(TEST) - 4, 4)


def test_features_match_whatever_their_case_or_are_named(run):
    clean = run.predict(NEW_PAIRS, HISTORY, items=NEW)
    assert clean["prediction"][0] > clean["prediction"][1] + 0.5
    loose = NEW.assign(genres=NEW["genres"].str.lower()).rename(columns={"genres": "Genre"})
    assert run.predict(NEW_PAIRS, HISTORY, items=loose).equals(clean)
    with pytest.warns(UserWarning, match=r"no feature matched for 2 of.*'genres'.*'kind'"):
        run.predict(NEW_PAIRS, HISTORY, items=NEW[["item"]].assign(kind=NEW["genres"]))
    with pytest.warns(UserWarning, match=r"only some of the features.*'length'"):
        run.predict(NEW_PAIRS, HISTORY, items=NEW[["item", "genres"]])


def test_a_run_remembers_its_columns_and_a_lone_release_notices(run, train, cli, tmp_path):
    first = saved(HISTORY[["item", "user", "rating"]], tmp_path / "first.csv", header=False)
    usual = saved(HISTORY, tmp_path / "usual.csv", header=False)
    other, clean = train(first, columns="item,user,rating"), run.recommend(HISTORY)
    assert other.recommend(first).equals(clean)
    assert other.recommend(saved(HISTORY, tmp_path / "named.csv")).equals(clean)
    assert other.recommend(usual, columns="user,item,rating").equals(clean)
    assert run.recommend(usual).equals(clean)
    printed = cli("recommend", other.path / "release", "--history", first).out
    assert pd.read_csv(io.StringIO(printed), dtype=str)["item"].equals(clean["item"])
    alone = coldframe.load(shutil.copytree(other.path / "release", tmp_path / "alone"))
    with pytest.warns(UserWarning, match="columns swapped"):
        alone.recommend(first)
    pairs = saved(TEST[["item", "user"]], tmp_path / "pairs.csv", header=False)
    with pytest.raises(InputError, match="--pairs seems to have its user and item columns swapped"):
        alone.predict(pairs, HISTORY)


def test_swapped_words_are_refused_under_a_header_too(worded):
    run, words = worded
    with pytest.raises(InputError, match=r"--history .* swapped"):
        run.recommend(swapped(words(HISTORY[:2])))
    with pytest.raises(InputError, match=r"--test .* swapped"):
        run.evaluate(swapped(words(TEST)), words(HISTORY))


def test_remembered_options_give_way_where_they_do_not_fit(train, tmp_path):
    def words(frame):
        return spelled(spelled(frame, "user", "é{}"), "item", "film{}")

    def own(frame, name):
        table = words(frame).assign(note=0, rating=frame["rating"] * 1.0, day="01/02/2024")
        columns = table[["item", "note", "user", "rating", "day"]]
        return saved(
            columns, tmp_path / name, header=False, sep="#", decimal=",", encoding="cp1252"
        )

    options = {"separator": "#", "decimal": ",", "encoding": "cp1252", "date_format": "%d/%m/%Y"}
    run = train(
        own(HISTORY, "own.txt"),
        items=spelled(TABLE, "item", "film{}"),
        test=own(TEST, "later.txt"),
        columns="item,_,user,rating,time",
        **options,
    )
    coldframe.export(run=run.path, items=spelled(TABLE, "item", "film{}"), out=tmp_path / "split")
    with pytest.raises(InputError, match="--encoding"):
        run.recommend(tmp_path / "own.txt")
    history = tmp_path / "own.txt"
    for path in (history, tmp_path / "later.txt"):
        path.write_text(path.read_text("cp1252"), "utf-8")
    for test in (
        tmp_path / "later.txt",
        tmp_path / "split" / "test.csv",
        saved(words(TEST), tmp_path / "bare.csv", header=False),
    ):
        assert run.evaluate(test, history)["rmse"] == pytest.approx(run.metrics["rmse"], abs=1e-5)


def test_a_run_of_reader_version_1_matches_new_tags_in_any_case(train):
    run = train(HISTORY, reader_version=1)
    pairs = pd.DataFrame({"user": HISTORY["user"].iloc[0], "item": NEW["item"]})
    lower = NEW.assign(genres=NEW["genres"].str.lower())
    assert run.predict(pairs, HISTORY, items=lower).equals(run.predict(pairs, HISTORY, items=NEW))


def test_a_run_remembers_its_column_names_and_what_means_unrated(run, train):
    names = {"user": "who", "item": "what", "rating": "mark"}
    own = pd.concat([HISTORY, TEST.assign(rating=99)]).rename(columns=names)
    other = train(own, unrated="99", **{f"{role}_column": name for role, name in names.items()})
    assert other.recommend(own).equals(run.recommend(HISTORY))
    assert other.recommend(HISTORY).equals(run.recommend(HISTORY))


def test_train_checks_its_test_in_the_same_way(train):
    clean = train(test=TEST).metrics
    assert train(test=spelled(spelled(TEST, "item", "{}.0"), "user", "{}.0")).metrics == clean
    for test, cause in (
        (spelled(TEST, "item", "tt{}"), "no item of --test is known"),
        (spelled(TEST, "user", "{:03}"), "spell them alike"),
        (TEST.assign(rating=2 * TEST["rating"]), "rating of 10"),
    ):
        with pytest.raises(InputError, match=cause):
            train(test=test, scale=None)


def scored(predictions):
    return coldframe.evaluate(predictions=predictions, test=TEST)["rmse"]


@pytest.mark.parametrize("name", ["y_pred", "Y-hat", "est", "predicted_rating", "score"])
def test_predictions_are_found_beside_the_truth(name):
    predictions = spelled(TEST, "item", "{}.0").assign(**{name: TEST["rating"] - 0.25})
    assert scored(predictions) == pytest.approx(0.25)


def test_predictions_may_be_called_rating_if_they_are_not_the_truth():
    assert scored(TEST.assign(rating=TEST["rating"] - 0.25, timestamp=5)) == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("predictions", "cause"),
    [
        (TEST, "the test's own ratings"),
        (TEST.rename(columns={"rating": "score"})[::-1], "the test's own ratings"),
        (TEST.assign(mine=3), "whether 'rating' or 'mine'"),
        (TEST.assign(prediction=2 * TEST["rating"] + 1), "another scale"),
        (TEST.assign(prediction=TEST["rating"] / 5.5), "another scale"),
        (spelled(TEST, "item", "{:03}").assign(prediction=3), "spell them alike"),
    ],
)
def test_predictions_that_would_score_wrongly_are_refused(predictions, cause):
    with pytest.raises(InputError, match=cause):
        scored(predictions)


def test_predictions_with_swapped_columns_are_told_so():
    with pytest.warns(UserWarning, match="swapped"), pytest.raises(InputError, match="lacks"):
        scored(swapped(TEST).assign(prediction=3))


def test_predictions_that_are_named_so_and_perfect_are_scored_with_a_warning():
    with pytest.warns(UserWarning, match="the test's own ratings"):
        assert scored(TEST.assign(prediction=TEST["rating"])) == 0


def test_a_transfer_run_checks_its_pairs_and_users(tmp_path):
    target = saved(HISTORY[["item", "user"]], tmp_path / "target.csv", header=False)
    options = {"columns": "item,user", "epochs": 2, "dim": 4, "seed": 0}
    with warnings.catch_warnings(action="ignore"):
        run = coldframe.transfer(target, out=tmp_path / "run", **options)
    clean = run.predict(HISTORY)["prediction"]
    assert run.predict(target)["prediction"].equals(clean)
    assert run.predict(spelled(HISTORY, "item", "{}.0"))["prediction"].equals(clean)
    with pytest.raises(InputError, match="spell them alike"):
        run.predict(spelled(HISTORY, "user", "{:03}"))
    both = run.recommend(user=[np.float64(2), "1.0"], top=2)
    assert both["user"].tolist() == ["2", "2", "1", "1"]
    assert both["item"][:2].equals(run.recommend(user="2", top=2)["item"])
