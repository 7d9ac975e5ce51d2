from dataclasses import replace

import pandas as pd
import pytest

import coldframe
from common.errors import InputError
from common.privacy.delta import chosen_delta


def test_the_default_shows_a_count_only_if_a_roster_made_it_public():
    assert chosen_delta(None, 19_412, declared=True) == pytest.approx(0.1 / 19_412)
    undeclared = {chosen_delta(None, users, declared=False) for users in (10_001, 19_412, 100_000)}
    assert undeclared == {0.1 / 100_000}


@pytest.mark.parametrize("delta", [0.5, 1 / 240])
def test_a_delta_of_one_over_the_users_is_refused(delta, small_data):
    with pytest.raises(InputError, match=r"option delta=.*240 users"):
        coldframe.plan(small_data, privacy="central", delta=delta)
    with pytest.raises(InputError, match=r"option delta=.*240 users"):
        coldframe.features(small_data, delta=delta)


def test_a_statement_names_its_sampler_and_its_item_columns(small_data, small_frame):
    items = small_frame[["item"]].drop_duplicates().assign(year=1990, genre="Drama")
    text = " ".join(coldframe.plan(replace(small_data, items=None), items=items).split())
    assert "Sampler ordinary floats" in text
    assert "Item columns year, genre" in text
    assert "ordinary floats" in coldframe.features(small_data, dim=2, rows=100).privacy.sampler


def test_ratings_of_users_off_the_roster_are_unused(small_frame):
    stranger = small_frame[:3].assign(user="stranger", item=["x", "y", "z"])
    roster = [*small_frame["user"].unique(), "silent"]

    whole = pd.concat([small_frame, stranger])
    with pytest.warns(UserWarning, match="1 users, such as 'stranger', are not in the roster"):
        text = coldframe.plan(whole, roster=roster, split="none")
    assert f"241 users train on {len(small_frame):,} ratings of 40 items" in text
