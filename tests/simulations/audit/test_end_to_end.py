"""The audit's check from the file on: it passes the real code, and catches planted faults."""

from dataclasses import replace

import numpy as np
import pytest

import coldframe
from client import holdings
from common.config.train import TrainConfig
from common.config.transfer import DomainSettings
from common.data.histories import Scale
from common.privacy import feature_release
from common.randomness import keyed_uniform, stream
from common.transfer.releases import synthetic
from simulations import split_draws
from simulations.audit.preparation import audit_preparation
from simulations.audit.sources import audit_source
from simulations.splits import make_experiment
from simulations.training import designing

SMALL = {"dim": 4, "rounds": 2}


def prepared(data, **options):
    settings = TrainConfig.build(SMALL | options)
    experiment = make_experiment(data, None, settings)
    return audit_preparation(settings, data, experiment.user_ids[: experiment.roster])


@pytest.fixture
def audit(monkeypatch):
    """The whole audit, but for the canaries' many trials."""
    monkeypatch.setattr("simulations.audit.training.audit_randomiser", lambda *_: {"faults": []})
    return coldframe.audit


def key_the_split_on_places(patch):
    patch.setitem(split_draws.DRAWS, 2, split_draws.PlacedDraws)


def hold_out_by_row_number(patch):
    patch.setattr(holdings, "hashed_uniform", lambda rows, *_: stream(0).random(len(rows)))


@pytest.mark.parametrize("privacy", ["laplace", "central"])
def test_the_real_code_moves_only_the_users_own_upload(privacy, small_data):
    report = prepared(small_data, privacy=privacy, upload="whole")
    assert (report["faults"], report["published_moved"]) == ([], [])
    assert report["others_moved"] == report["others_uploads_moved_by"] == 0
    assert 0.9 < report["own_upload_moved_by"] <= 2


@pytest.mark.parametrize("declared", [True, False])
@pytest.mark.parametrize("plant", [key_the_split_on_places, hold_out_by_row_number])
def test_a_split_that_one_user_moves_is_caught(
    plant, declared, audit, train_small, small_data, monkeypatch
):
    data = small_data if declared else replace(small_data, roster=None)
    assert not audit(train_small(data, privacy="central", **SMALL).path, data)["faults"]
    plant(monkeypatch)
    (fault,) = audit(train_small(data, privacy="central", **SMALL).path, data)["faults"]
    assert "other users train on" in fault


def test_a_deployment_is_audited_on_its_nodes(cli, small_frame, tmp_path, monkeypatch):
    small_frame.to_csv(tmp_path / "ratings.csv", index=False)
    small_frame[["item"]].drop_duplicates().to_csv(tmp_path / "items.csv", index=False)
    (tmp_path / "roster.txt").write_text("\n".join(small_frame["user"].unique()))
    monkeypatch.chdir(tmp_path)
    files = {"data": "ratings.csv", "items": "items.csv", "roster": "roster.txt"}
    folder = coldframe.deploy.init("made", scale="1:5", nodes=2, held_out=0.1, **files)
    assert coldframe.audit(folder)["others_moved_on_a_node"] == 0
    hold_out_by_row_number(monkeypatch)
    done = cli("audit", folder / "node-1")
    assert done.code == 1
    assert "on a deployed node" in done.err


def test_a_published_count_is_caught(small_data, monkeypatch):
    real = designing._statement

    def counting(settings, plan, experiment, layout):
        return real(settings, plan, experiment, layout).model_copy(
            update={"delta": 0.1 / len(experiment.rows.values)}
        )

    monkeypatch.setattr(designing, "_statement", counting)
    (fault,) = prepared(small_data)["faults"]
    assert "what is published" in fault
    assert "privacy.json" in fault


def test_ratings_centred_on_everyones_mean_are_caught(small_data, monkeypatch):
    monkeypatch.setattr(Scale, "to_model", lambda _, values: np.float32(values - values.mean()))
    report = prepared(small_data, privacy="central")
    assert report["faults"] == ["one user's data moves other users' uploads"]


def test_a_source_is_checked_from_its_file(small_data, monkeypatch):
    source = replace(small_data, ratings=replace(small_data.ratings, values=None), scale=None)
    settings = DomainSettings(dim=4, rows=100)
    report = audit_source(source, settings)
    assert not report["faults"]
    assert report["sum_moved_by"] == pytest.approx(1, abs=1e-3)

    def by_place(cohort, table_rows, round_):
        return (keyed_uniform(cohort.users, cohort.rows, 0, round_) * table_rows).astype(np.int64)

    with monkeypatch.context() as patch:
        patch.setattr(feature_release.UserBatch, "negatives", by_place)
        assert "moves a noised sum" in audit_source(source, settings)["faults"][0]
    real = synthetic._statement

    def counting(settings, epsilon, delta, ratings, **rest):
        return real(settings, epsilon, 0.1 / len(ratings.user_ids), ratings, **rest)

    monkeypatch.setattr(synthetic, "_statement", counting)
    assert "published (statement)" in audit_source(source, settings)["faults"][0]
