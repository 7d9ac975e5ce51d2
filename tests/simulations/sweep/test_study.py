"""Whole sweeps, run in this process."""

import json
import shutil

import pandas as pd
import pytest

import coldframe
from common.storage import read_json, write_json
from server.loop import RoundLoop

QUICK = {"engine": "local", "reference": False, "dim": 4}
PLUGIN = """
from common.privacy.mechanisms.additive import Gaussian
class Fragile(Gaussian):
    def randomise_sum(self, total, users, noise_multiplier, noise):
        if noise_multiplier > 2:
            raise ArithmeticError("too loud")
        return super().randomise_sum(total, users, noise_multiplier, noise)
"""


@pytest.fixture(autouse=True)
def _no_figures(monkeypatch):
    monkeypatch.setattr("simulations.report.figures.save_figure", lambda *_: None)


@pytest.fixture
def ratings(small_frame, tmp_path):
    small_frame.to_csv(path := tmp_path / "ratings.csv", index=False)
    return path


def test_the_command_gives_a_row_a_trial_and_gain_kept(cli, ratings, tmp_path):
    out = tmp_path / "study"
    axes = ("--privacy", "laplace,central", "--epsilon", "1,8", "--seeds", 2, "--set", "dim=4")
    done = cli("sweep", "--data", ratings, *axes, "--engine", "local", "--out", out)
    assert done.code == 0, done.err
    rows = pd.read_csv(out / "results.csv")
    assert list(rows.columns[:4]) == ["privacy", "epsilon", "seed", "epsilon_spent"]
    assert len(rows.drop_duplicates(["privacy", "epsilon", "seed"])) == len(rows) == 8
    assert rows.epsilon_spent.between(0.98 * rows.epsilon, rows.epsilon).all()
    assert rows.groupby("seed").on_device_rmse.nunique().tolist() == [1, 1]
    assert rows.on_device_rmse.nunique() == 2
    for row in rows.itertuples():
        run, plain = (
            coldframe.load(out / "trials" / n) for n in (row.trial, f"none_seed-{row.seed}")
        )
        alone = run.summary["references"]["on-device"]["rmse"]
        kept = (alone - run.metrics["rmse"]) / (alone - plain.metrics["rmse"])
        assert (row.rmse, row.gain_kept) == pytest.approx((run.metrics["rmse"], kept))
        assert run.summary["plan"]["seed"] is None
    cost = json.loads((out / "summary.json").read_text())["cost"]
    assert 16 < cost["local"]["epsilon"] < cost["all"]["epsilon"] < rows.epsilon_spent.sum()
    assert "for 8 runs, trusting the aggregator" in done.out
    assert "Not covered  2 runs with no guarantee" in done.out


def test_the_pick_follows_validation_and_not_the_test(small_frame, tmp_path):
    options = QUICK | {"privacy": "central", "epsilon": [1, 8], "rounds": [2, 3], "seeds": 2}
    study = coldframe.sweep(small_frame, **options, out=tmp_path)
    for row in study.results.itertuples():
        summary = read_json(path := tmp_path / "trials" / row.trial / "summary.json")
        favoured = row.rounds == (2 if row.epsilon == 1 else 3)
        summary["validation_rmse"] = (0.5, 0.9)[row.seed] if favoured else 0.8
        summary["metrics"]["rmse"] = 2.0 if favoured else 0.1
        write_json(path, summary)
    again = coldframe.sweep(small_frame, **options, out=tmp_path)
    best = again.results.query("best")
    assert list(zip(best.epsilon, best.rounds, strict=True)) == [(1, 2), (1, 2), (8, 3), (8, 3)]
    assert pd.read_csv(tmp_path / "tables/accuracy.csv").RMSE[:2].tolist() == [2, 2]
    assert "the choice of settings on validation data" in " ".join(again.describe().split())


def test_a_failed_trial_is_reported_and_the_rest_go_on(cli, ratings, tmp_path):
    (plugin := tmp_path / "fragile.py").write_text(PLUGIN)
    out, quick = tmp_path / "study", ("--engine", "local", "--no-reference")
    command = ("sweep", "--data", ratings, "--privacy", plugin, "--epsilon", "1,8", *quick)
    done = cli(*command, "--out", out)
    assert done.code == 1
    assert "fragile.py_epsilon-1_seed-0 failed: ArithmeticError: too loud" in done.err
    failed, finished = pd.read_csv(out / "results.csv").itertuples()
    assert (failed.error, pd.isna(failed.rmse)) == ("ArithmeticError: too loud", True)
    assert finished.rmse > 0
    assert "too loud" in (out / "report.html").read_text()
    assert "fragile.py" in (out / "private/trials.log").read_text().partition("Traceback")[2]
    assert "taking a plug-in's word" in done.out

    plugin.write_text(PLUGIN.replace("> 2", "> 200"))
    assert "a plug-in has changed" in cli(*command, "--out", out).err
    plugin.write_text(PLUGIN + "# never asked for")
    assert "coldframe allow" in cli("sweep", "--resume", "--out", out).err


@pytest.mark.parametrize("seed", [None, 4])
def test_a_trial_cut_short_loses_no_round_and_is_paid_for(ratings, tmp_path, monkeypatch, seed):
    options = QUICK | {"privacy": "central", "epsilon": [1, 8], "seed": seed, "rounds": 4}
    validate, rounds = RoundLoop._validate, iter(range(6))

    def interrupted(loop, number):
        if next(rounds, None) is None:
            raise KeyboardInterrupt
        validate(loop, number)

    with monkeypatch.context() as patch:
        patch.setattr(RoundLoop, "_validate", interrupted)
        with pytest.raises(KeyboardInterrupt):
            coldframe.sweep(ratings, **options, out=tmp_path / "cut")
    (first,) = (tmp_path / "cut").glob("trials/*/summary.json")
    written = first.stat().st_mtime_ns
    study = coldframe.sweep(out=tmp_path / "cut", resume=True, engine="local")
    assert first.stat().st_mtime_ns == written
    runs = [coldframe.load(path) for path in study.path.glob("trials/*")]
    assert [run.summary["rounds_lost"] for run in runs] == [0, 0]
    assert study.summary["cost"]["all"]["count"] == (3 if seed is None else 2)
    whole = coldframe.sweep(ratings, **options, out=tmp_path / "whole")
    assert study.results.equals(whole.results) == (seed is not None)


def test_a_folder_is_never_taken_over(ratings, small_frame, train_small, tmp_path):
    out = tmp_path / "study"
    coldframe.sweep(ratings, **QUICK, epsilon=[1], out=out)
    results = (out / "results.csv").read_bytes()
    with pytest.raises(coldframe.InputError, match="holds a sweep with epsilon=1: choose"):
        coldframe.sweep(ratings, **QUICK, epsilon=[1, 2], out=out)
    small_frame[1:].to_csv(ratings, index=False)
    with pytest.raises(coldframe.InputError, match="the data has changed"):
        coldframe.sweep(ratings, **QUICK, epsilon=[1], out=out)
    with pytest.raises(coldframe.InputError, match="holds a run, not a sweep"):
        coldframe.sweep(ratings, **QUICK, out=train_small().path)
    with pytest.raises(coldframe.InputError, match="already exists"):
        coldframe.sweep(ratings, **QUICK, out=tmp_path)
    assert (out / "results.csv").read_bytes() == results


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--data", "missing.csv"], "missing.csv: no such file"),
        (["--data", "demo-target"], "no ratings"),
        (["--seeds", "0"], "option seeds='0'"),
        (["--address", "nowhere"], "option address='nowhere'"),
        (["--cpus-per-trial", "1.5"], "whole number"),
    ],
)
def test_bad_input_is_refused_before_a_folder_is_made(cli, tmp_path, arguments, message):
    done = cli("sweep", *arguments, "--out", tmp_path / "study")
    assert (done.code, list(tmp_path.iterdir())) == (2, [])
    assert message in done.err


def test_a_dry_run_lists_the_trials(cli):
    done = cli("sweep", "--epsilon", "1,2", "--clip", "1,2", "--dry-run")
    assert "5 runs of train\nPicked on validation data: clip\nclip has no effect" in done.out


def test_a_private_source_releases_once_for_each_epsilon(tmp_path):
    small = {"epochs": 2, "l2": 0.1, "rows": 100, "dim": 4, "engine": "local", "out": tmp_path}
    study = coldframe.sweep(task="transfer", epsilon="1,8", weight="0,0.5", seeds=2, **small)
    rows = study.results
    rows["release"] = [
        (tmp_path / "trials" / name / "release/source-1.features").read_bytes()
        for name in rows.trial
    ]
    assert rows.groupby("epsilon").release.nunique().tolist() == [1, 1]
    assert rows.groupby("seed")["base_ndcg@10"].nunique().tolist() == [1, 1]
    means = rows.groupby(["epsilon", "weight"])["validation_ndcg@10"].transform("mean")
    assert (means == means.groupby(rows.epsilon).transform("max"))[rows.best].all()
    assert coldframe.load(tmp_path / "trials" / rows.trial[0]).summary["privacy"]["releasable"]
    cost = study.summary["cost"]["all"]
    assert cost["count"] == 2
    assert 8 < cost["epsilon"] < 9

    shutil.move(tmp_path, moved := tmp_path.with_name("moved"))
    assert "Did the source help?" in coldframe.report(moved).read_text()


@pytest.mark.slow
def test_a_finished_sweep_can_be_audited(small_frame, tmp_path):
    options = QUICK | {"privacy": "response", "epsilon": [1, 8], "seeds": 2, "out": tmp_path}
    coldframe.sweep(small_frame, **options)
    coldframe.sweep(small_frame, **options, audit=True)
    assert len(list(tmp_path.glob("trials/*seed-0/private/audit.json"))) == 2
    attacks = pd.read_csv(tmp_path / "tables/attacks.csv")
    assert (attacks["epsilon at least"] <= attacks["epsilon claimed"]).tolist() == [True, True]
