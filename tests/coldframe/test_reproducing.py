from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import coldframe
from common.data.demo import demo_dataset


@pytest.fixture(scope="module")
def long_histories():
    """Synthetic, with enough ratings of new items for MeLU's four scenarios."""
    return demo_dataset(users=150, items=240, ratings_per_user=100)


def test_melu_adapts_within_a_scenario_to_histories_of_13_to_100(long_histories):
    frames = coldframe.export(long_histories, split="melu")
    test, history, items = frames["test"], frames["history"], long_histories.items
    recent = set(items.ids[items.years >= 1998])
    both = pd.concat([test, history]).assign(new=lambda rows: rows["item"].isin(recent))
    assert set(test.groupby("user").size()) == {10}
    assert set(both.groupby("user")["new"].nunique()) == {1}
    assert test.merge(history, on=["user", "item"]).empty

    ratings = long_histories.ratings
    new = np.isin(ratings.item_ids[ratings.items], list(recent))
    sizes = np.bincount(2 * ratings.users + new)
    assert sizes.max() > 100
    assert sorted(both.groupby("user").size()) == sorted(sizes[(sizes >= 13) & (sizes <= 100)])

    assert set(test["scenario"]) == {1, 2, 3, 4}
    assert np.array_equal(test["item"].isin(recent), test["scenario"] > 2)
    assert set(frames["train"]["user"]) == set(test["user"][test["scenario"] == 1])
    people = test["user"].str.removesuffix(" (new items)")
    assert set((test["scenario"] % 2).groupby(people).nunique()) == {1}


def test_melus_table_scores_whole_ratings_and_the_median(long_histories, tmp_path):
    table = coldframe.reproduce("melu", data=long_histories, rounds=10, seed=0, out=tmp_path)
    run = coldframe.load(tmp_path / "metafrs")
    frames = coldframe.export(long_histories, run=run.path)
    test, history = frames["test"], frames["history"]
    found = run.predict(test[["user", "item"]], history)["prediction"]
    guesses = {
        "metafrs": np.rint(found + run.summary["rounded"]["shift"]).clip(1, 5),
        "user-median": test["user"].map(history.groupby("user")["rating"].median()),
    }
    for method, guess in guesses.items():
        expected = (guess - test["rating"]).abs().groupby(test["scenario"]).mean()
        np.testing.assert_allclose(table["mae"][table["method"] == method], expected, atol=1e-6)
    assert table["best_known_mae"].isna().all()
    assert "user's median" in run.describe()


def test_metafrs_table_puts_the_published_figures_beside_each_run(small_data, tmp_path):
    options = {"method": "lightgcn,fedmf", "privacy": "central", "epsilon": 4, "out": tmp_path}
    table = coldframe.reproduce("metafrs", data=replace(small_data, name="ml-1m"), **options)
    row = table.set_index(["method", "scenario"]).loc["fedmf", "new users, known items"]
    fedmf, lightgcn = (coldframe.load(tmp_path / name) for name in ("fedmf", "lightgcn"))
    assert row["rmse"] == fedmf.summary["scenarios"]["new users, known items"]["model"]["rmse"]
    assert (row["published_rmse"], row["published_mae"]) == (1.21, 1.09)
    assert fedmf.summary["data"]["hash"] == lightgcn.summary["data"]["hash"]
    assert (fedmf.privacy.mechanism, lightgcn.privacy.mechanism) == ("central", "none")
    assert len(pd.read_csv(tmp_path / "results.csv")) == len(table) == 4 * 5


def test_the_command_prints_a_table_and_keeps_an_earlier_one(small_frame, cli, tmp_path):
    small_frame.to_csv(data := tmp_path / "ratings.csv", index=False)
    command = (
        "reproduce",
        "metafrs",
        "--data",
        data,
        "--method",
        "biases",
        "--out",
        tmp_path / "t",
    )
    first, second, resumed = cli(*command), cli(*command), cli(*command, "--resume")
    assert (first.code, second.code, resumed.code) == (0, 2, 0)
    assert "new users, new items" in first.out
    assert resumed.out == first.out


def test_idt_table_has_our_arms_beside_the_chosen_published_ones(cli, tmp_path):
    quick = [f"--set={one}" for one in ("epochs=2", "warmup=1", "l2=0.001", "dim=8", "rows=100")]
    command = ("reproduce", "idt", "--model=bprmf", "--seeds=1", "--out", tmp_path, *quick)
    assert cli(*command, "--like", "amovie_v-music").code == 2
    assert cli(*command, "--like", "amovie-video").code == 0
    table = pd.read_csv(tmp_path / "results.csv").set_index(["method", "figures"])["hr@5"]
    arms = coldframe.load(tmp_path / "bprmf").summary["arms"]
    assert table["bprmf-idt", "ours"] == pytest.approx(arms["paper_weight"]["hr@5"])
    assert table["bprmf-idt", "published, amovie-video"] == 0.668
