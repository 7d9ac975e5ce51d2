"""What a deployed run says of itself, and what it leaves behind."""

import warnings

import pandas as pd
import pytest

import coldframe
from common.config.parts import IdleWarning
from common.deployment import PUBLIC_FILE
from common.storage import read_arrays, write_arrays

SMALL_TRANSFER = {"dim": 4, "rows": 100, "epochs": 2, "l2": "0.01", "picture": False}


def forget_columns(folder):
    """Store the operator's catalogue as version 1 did."""
    arrays, header = read_arrays(folder / "operator" / PUBLIC_FILE)
    write_arrays(folder / "operator" / PUBLIC_FILE, arrays, {"scale": header["scale"]})


@pytest.mark.parametrize("stored", [True, False])
def test_the_statement_lists_the_item_columns_and_no_unsafe_sampler(wire, given, tmp_path, stored):
    items = pd.read_csv(given["items"]).assign(genre=["drama", "comedy"] * 10)
    items.to_csv(tmp_path / "items.csv", index=False)
    grid = wire(items=tmp_path / "items.csv")
    if not stored:
        forget_columns(grid.folder)
    statement = coldframe.load(grid.operate(rounds=1) / "release").privacy
    assert sorted(statement.item_columns) == ["genre", "year"]
    assert (statement.releasable, statement.sampler) == (True, None)


def named(caught):
    return sorted(str(w.message).split()[1] for w in caught if w.category is IdleWarning)


def test_an_idle_setting_is_named_and_reaches_no_node(wire):
    grid = wire()
    with pytest.warns(IdleWarning) as caught:
        run = coldframe.load(grid.operate(rounds=1, clip=3, id_dropout=0.5))
    assert named(caught) == ["clip", "id_dropout"]
    assert (run.summary["plan"]["clip"], run._release.settings.id_dropout) == (1, 0.15)


def test_a_target_names_its_idle_settings_but_not_those_of_its_sources(wire, given, monkeypatch):
    monkeypatch.setattr("common.privacy.feature_release.TABLE_ROWS", 64)
    grid = wire(profile="idt", source=given["data"], target=given["data"])
    with warnings.catch_warnings(record=True, action="always", category=IdleWarning) as caught:
        grid.operate(epsilon=2, layers=3, **SMALL_TRANSFER)
    assert named(caught) == ["layers"]
