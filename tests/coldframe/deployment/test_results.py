"""What a deployed run says of itself, and what it leaves behind."""

import warnings

import pandas as pd
import pytest

import coldframe
from common.config.parts import IdleWarning
from common.deployment import PUBLIC_FILE, Public
from common.errors import InputError, RunError
from common.runs import RunFolder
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


@pytest.fixture
def with_means(given, tmp_path):
    """Writes the item table with each item's mean rating in a column of this name."""

    def written(name):
        means = pd.read_csv(given["data"]).groupby("item")["rating"].mean().rename(name)
        pd.read_csv(given["items"]).join(means, on="item").to_csv(tmp_path / "t.csv", index=False)
        return tmp_path / "t.csv"

    return written


def test_an_item_column_made_from_the_ratings_is_left_out_or_refused(make, with_means):
    with pytest.warns(UserWarning, match="average_rating"):
        folder = make(items=with_means("average_rating"))
    assert Public.load(folder / "public").catalogue.encoder.quantiles.keys() == {"year"}
    with pytest.raises(InputError, match=r"no epsilon would hold.*shine"):
        make("disguised", items=with_means("shine"))


def test_an_owner_who_joins_refuses_a_catalogue_made_from_the_ratings(
    make, given, with_means, tmp_path
):
    public = make(nodes=0, items=with_means("quality")) / "public"
    own = {
        "data": given["data"],
        "roster": given["roster"],
        "name": "a",
        "superlink": "localhost:1",
    }
    with pytest.raises(InputError, match="'quality' tracks the items' mean rating"):
        coldframe.deploy.join(tmp_path / "node", public=public, **own)
    assert not (tmp_path / "node").exists()
    card = coldframe.deploy.join(tmp_path / "node", public=public, public_columns="quality", **own)
    assert card.exists()


def test_a_catalogue_of_version_1_with_such_a_column_is_not_releasable(wire, with_means):
    grid = wire(items=with_means("average_rating"), public_columns="*", epsilon=1, delta=1e-6)
    assert coldframe.load(grid.operate("declared", rounds=1)).privacy.releasable
    forget_columns(grid.folder)
    with pytest.warns(UserWarning, match="not be releasable"):
        assert not coldframe.load(grid.operate(rounds=1)).privacy.releasable
    assert coldframe.load(grid.operate("plain", rounds=1, item_features=False)).privacy.releasable


@pytest.mark.parametrize("profile", ["metafrs", "idt"])
def test_a_run_killed_after_its_summary_is_finished_by_resuming(wire, given, monkeypatch, profile):
    def killed(run):
        raise KeyboardInterrupt

    monkeypatch.setattr("common.privacy.feature_release.TABLE_ROWS", 64)
    domains = {"profile": "idt", "source": given["data"], "target": given["data"]}
    grid = wire(**{"rounds": 1} if profile == "metafrs" else domains | SMALL_TRANSFER)
    with monkeypatch.context() as patch:
        patch.setattr(RunFolder, "tidy", killed)
        with pytest.raises(KeyboardInterrupt):
            grid.operate()
    run, asked = RunFolder(grid.folder / "runs" / "run"), len(grid.seen)
    assert (run.finished, run.work.exists()) == (True, True)
    grid.operate(resume=True)
    assert (run.work.exists(), len(grid.seen)) == (False, asked)
    assert (run.path / "report.html").exists() == (profile == "idt")
    assert [*run.path.parent.iterdir()] == [run.path]
    assert [p.name for p in run.path.iterdir() if p.stat().st_mode & 0o077] in ([], ["release"])


def test_a_diverged_run_writes_no_release(wire):
    grid = wire(allow="none")
    with pytest.raises(RunError, match="diverged"):
        grid.operate(privacy="none", rounds=3, learning_rate=100)
    assert not (grid.folder / "runs" / "run" / "release").exists()


def test_a_run_that_has_lost_its_plan_is_not_charged_again(wire):
    def killed(name, reply):
        raise KeyboardInterrupt

    grid = wire(epsilon=2, delta=1e-6)
    grid.to_server = killed
    with pytest.raises(KeyboardInterrupt):
        grid.operate()
    (grid.folder / "runs" / "run" / "private" / "deployed.json").unlink()
    with pytest.raises(InputError, match="cannot resume"):
        grid.operate(resume=True)
    assert len(grid.seen) == 1
