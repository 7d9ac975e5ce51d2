import shutil
from pathlib import Path

import pytest

import coldframe
from common import runs
from common.transfer.feature_set import FeatureSet
from server import charges
from simulations.app import run_experiment
from simulations.engines.local import LocalGrid
from simulations.experiment import Experiment

PLUGIN = Path(__file__).parents[3] / "examples/own_model.py"
SMALL = {"dim": 4, "epochs": 2, "l2": 0.03, "rows": 100, "picture": False}


@pytest.fixture
def killed_transfer(killed_at, ratings, small_frame, tmp_path):
    """Killed after the `saves`th feature file: the first is the source's own copy."""

    def run(saves=2):
        small_frame[::2].to_csv(source := tmp_path / "source.csv", index=False)
        with killed_at(FeatureSet, "save", saves):
            coldframe.transfer(ratings, source, out=tmp_path / "transfer", **SMALL)
        return tmp_path / "transfer"

    return run


@pytest.mark.parametrize("task", ["train", "transfer"])
def test_a_folder_that_has_not_begun_has_nothing_to_resume(task, cli, ratings, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "cut/private").mkdir(parents=True)
    before, data = set(tmp_path.rglob("*")), "--data" if task == "train" else "--target"
    for out in (tmp_path / name for name in ("mistyped", "empty", "cut", "ratings.csv")):
        for options in ((), (data, ratings)):
            outcome = cli(task, "--resume", "--out", out, *options)
            assert (outcome.code, "nothing to resume" in outcome.err) == (2, True)
        with pytest.raises(coldframe.InputError, match="nothing to resume"):
            run_experiment(LocalGrid(), {"task": task, "resume": True, "out": str(out)})
    assert set(tmp_path.rglob("*")) == before
    options = {"rounds": 1} if task == "train" else SMALL
    assert getattr(coldframe, task)(ratings, out=tmp_path / "cut", **options).summary


def test_a_run_killed_while_it_is_prepared_resumes_on_its_own_data(killed_at, ratings, tmp_path):
    with killed_at(Experiment, "save"):
        coldframe.train(ratings, privacy="central", rounds=2, out=tmp_path / "run")
    with pytest.raises(coldframe.InputError, match="begun by `coldframe train`"):
        coldframe.transfer(out=tmp_path / "run", resume=True)
    run = coldframe.train(out=tmp_path / "run", resume=True)
    assert (run.summary["data"]["name"], run.privacy.mechanism) == ("ratings.csv", "central")


@pytest.mark.parametrize(
    ("task", "name", "other"),
    [
        ("train", "killed-transfer", "transfer"),
        ("transfer", "killed-laplace", "train"),
        ("train", "sweep", "sweep"),
    ],
)
def test_another_commands_run_is_named(task, name, other, cli, version_1):
    outcome = cli(task, "--resume", "--out", version_1 / name)
    assert (outcome.code, f"begun by `coldframe {other}`" in outcome.err) == (2, True)


def test_data_may_move_or_go_but_not_change(cli, killed_run, ratings, small_frame, tmp_path):
    out = killed_run()
    small_frame[1:].to_csv(other := tmp_path / "other.csv", index=False)
    moved = ratings.rename(tmp_path / "moved.csv")
    assert "data has changed" in cli("train", "--resume", "--out", out, "--data", other).err
    assert cli("train", "--resume", "--out", out, "--data", tmp_path / "no.csv").code == 2
    for number, options in enumerate([("--data", moved), ("--data", ratings), ()]):
        copy = shutil.copytree(out, tmp_path / str(number))
        assert cli("train", "--resume", "--out", copy, *options).code == 0
        assert coldframe.load(copy).summary["rounds"] == 6


def test_a_run_resumes_with_its_own_copy_of_a_plugin(cli, killed_run, tmp_path):
    out = killed_run("--method", plugin := Path(shutil.copy(PLUGIN, tmp_path)))
    assert not (out / "release").exists()
    plugin.unlink()
    assert cli("train", "--resume", "--out", out).code == 0
    assert (out / "release" / PLUGIN.name).read_bytes() == PLUGIN.read_bytes()


def test_a_transfer_resumes_with_its_own_settings(cli, killed_transfer, ratings, tmp_path):
    out, source = killed_transfer(), tmp_path / "source.csv"
    resume = ("transfer", "--resume", "--out")
    assert "has changed" in cli(*resume, out, "--source", ratings).err
    assert "has changed" in cli(*resume, out, "--target", source).err
    assert "began with epsilon" in cli(*resume, out, "--epsilon", 2).err
    moved = ("--target", ratings.rename(tmp_path / "t.csv"))
    moved += ("--source", source.rename(tmp_path / "s.csv"))
    for number, options in enumerate([moved, ()]):
        copy = shutil.copytree(out, tmp_path / str(number))
        assert cli(*resume, copy, *options).code == 0
        summary = coldframe.load(copy).summary
        assert (summary["data"]["name"], summary["config"]["dim"]) == ("ratings.csv", 4)


@pytest.mark.parametrize("gone", ["*.features", "plan.json"])
def test_a_source_does_not_release_again_when_files_are_deleted(gone, cli, killed_transfer):
    out = killed_transfer()
    for path in [*out.rglob(gone)]:
        path.unlink()
    released = {path: path.read_bytes() for path in out.rglob("*.features")}
    assert cli("transfer", "--resume", "--out", out).code == 2
    assert {path: path.read_bytes() for path in out.rglob("*.features")} == released


@pytest.mark.parametrize(("task", "options"), [("train", {"rounds": 1}), ("transfer", SMALL)])
def test_a_kill_after_the_summary_is_finished_off(task, options, cli, killed_at, ratings, tmp_path):
    out = tmp_path / "run"
    with killed_at(runs, "write_json", 2):
        getattr(coldframe, task)(ratings, out=out, **options)
    assert (out / "private/work").exists()
    summary = (out / "summary.json").read_bytes()
    (out / ".0123abcd.report.html").write_text("cut short")
    assert cli(task, "--resume", "--out", out).code == 0
    assert not (out / "private/work").exists()
    assert [path.name for path in out.glob("*report.html")] == ["report.html"]
    assert (out / "summary.json").read_bytes() == summary


def test_a_sweep_resumes_only_what_began_and_finishes_its_trials(killed_at, ratings, tmp_path):
    options = {"data": ratings, "rounds": 2, "seeds": 1, "engine": "local", "out": tmp_path / "s"}
    with pytest.raises(coldframe.InputError, match="nothing to resume"):
        coldframe.sweep(**options, resume=True)
    assert not (tmp_path / "s").exists()
    with killed_at(runs, "write_json", 3):
        coldframe.sweep(**options, privacy="none")
    (trial,) = (path.parent for path in tmp_path.glob("s/trials/*/summary.json"))
    assert (trial / "private/work").exists()
    coldframe.sweep(**options, resume=True)
    assert ((trial / "private/work").exists(), (trial / "report.html").exists()) == (False, True)


def test_a_trial_that_lost_no_round_is_not_paid_for_twice(killed_at, ratings, tmp_path):
    options = {"data": ratings, "rounds": 3, "seeds": 1, "engine": "local", "out": tmp_path / "s"}
    with killed_at(charges, "_write_patiently", 2):
        coldframe.sweep(**options)
    assert coldframe.sweep(**options).summary["cost"]["all"]["count"] == 1
    assert not (tmp_path / "s/private/abandoned").exists()


def test_an_idle_setting_of_a_transfer_is_named(ratings, tmp_path):
    with pytest.warns(UserWarning, match="option layers has no effect"):
        coldframe.transfer(ratings, ratings, layers=3, out=tmp_path / "run", **SMALL)
