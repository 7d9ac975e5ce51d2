from dataclasses import replace

import numpy as np
import pytest

from common.config.train import TrainConfig
from common.errors import InputError
from simulations.experiment import Experiment, Part
from simulations.exporting import split_frames
from simulations.splits import make_experiment


def split(data, test=None, **options):
    return make_experiment(data, test, TrainConfig.build(options))


def test_new_users_and_new_items_never_train(small_data):
    experiment = split(small_data, privacy="none")
    frames = split_frames(experiment)
    learned, test = frames["train"], frames["test"]
    recent = set(small_data.items.ids[small_data.items.years >= 1998])
    known = experiment.roster
    assert known == pytest.approx(192, abs=15)
    assert np.array_equal(test["item"].isin(recent), test["scenario"] > 2)
    assert np.array_equal(
        ~test["user"].isin(experiment.user_ids[:known]), test["scenario"] % 2 == 0
    )
    assert not frames["history"]["item"].isin(recent).any()
    assert not learned["user"].isin(experiment.user_ids[known:]).any()
    assert test.groupby(["user", "scenario"]).size().max() == 10
    assert test.merge(frames["history"], on=["user", "item"]).empty


def test_without_years_a_fifth_of_the_items_are_new(small_data):
    undated = replace(small_data.items, years=small_data.items.years * np.nan)
    assert split(replace(small_data, items=undated)).trained_items == 32
    unlisted = replace(small_data, items=None)
    known = [split(unlisted, split_seed=seed).trained_items for seed in range(20)]
    assert np.mean(known) == pytest.approx(32, abs=1.5)


def test_a_random_split_has_its_stated_shares(small_data):
    counts = split(small_data, split="random", test_share=0.15, validation_share=0.15).facts[
        "ratings"
    ]
    shares = np.array([counts[part] for part in ("train", "validation", "test")]) / len(
        small_data.ratings
    )
    np.testing.assert_allclose(shares, [0.7, 0.15, 0.15], atol=0.025)


@pytest.mark.parametrize("kind", ["scenarios", "random"])
def test_neither_row_order_nor_another_users_ratings_move_a_split(small_data, kind):
    ratings = small_data.ratings
    rows = np.random.default_rng(0).permutation(np.flatnonzero(ratings.users != 5))
    before = split_frames(split(small_data, split=kind))["test"]
    after = split_frames(split(replace(small_data, ratings=ratings.select(rows)), split=kind))[
        "test"
    ]
    assert before[before["user"] != ratings.user_ids[5]].reset_index(drop=True).equals(after)


def test_test_ratings_that_were_trained_on_are_not_scored(small_data):
    ratings, rows = small_data.ratings, np.arange(len(small_data.ratings))
    experiment = split(
        replace(small_data, ratings=ratings.select(rows[90:])), ratings.select(rows[:100])
    )
    assert experiment.rows_in(Part.TEST).sum() == 90
    assert experiment.facts["test_pairs_in_training"] == 10
    with pytest.raises(InputError, match="also in --data"):
        split(small_data, ratings.select(rows[:100]))


def test_an_experiment_reads_back_the_same(small_data, tmp_path):
    experiment = split(small_data)
    experiment.save(tmp_path / "experiment")
    assert Experiment.load(tmp_path / "experiment").fingerprint() == experiment.fingerprint()
