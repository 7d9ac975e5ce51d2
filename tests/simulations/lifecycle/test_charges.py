import errno
import os
import resource
import shutil
from contextlib import contextmanager

import pytest

import coldframe
from common import storage
from common.errors import NothingSpentError
from server import charges
from server.strategy import MetaStrategy


@contextmanager
def no_file_past(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def no_room(*arguments):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def delete(folder, patterns):
    for pattern in patterns.split():
        (path,) = (folder / "private").glob(pattern)
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def lost(out):
    curve = coldframe.train(out=out, resume=True).summary["curve"]
    return [record["round"] for record in curve if record.get("lost")]


def test_a_kill_loses_only_the_round_under_way(asked, killed_run):
    assert lost(killed_run()) == [3]
    assert asked == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("old", [False, True])
@pytest.mark.parametrize(
    "gone", ["*/charged.json", "*/checkpoint*", "*/charged.json */checkpoint*", "work", "plan.json"]
)
def test_a_run_whose_record_is_deleted_is_refused(gone, old, request, asked, cli):
    make = request.getfixturevalue("version_1" if old else "killed_run")
    delete(out := make / "killed-laplace" if old else make(), gone)
    asked.clear()
    for _ in range(2):
        outcome = cli("train", "--resume", "--out", out)
        assert (outcome.code, asked, outcome.err.count("\n")) == (2, [], 1)
        assert "missing" in outcome.err


def test_a_count_that_was_wound_back_or_swept_away_is_refused(cli, killed_run):
    out = killed_run()
    storage.write_json(out / "private/work/charged.json", {"rounds": 2})
    assert "fewer rounds" in cli("train", "--resume", "--out", out).err
    delete(out, "*/charged.json */checkpoint* */shards")
    assert "charged.json is missing" in cli("train", "--resume", "--out", out).err


def test_a_round_in_which_nothing_was_spent_is_not_lost(monkeypatch, train_small, tmp_path):
    def refused(*arguments):
        raise NothingSpentError

    with monkeypatch.context() as patch:
        patch.setattr(MetaStrategy, "aggregate_train", refused)
        with pytest.raises(NothingSpentError):
            train_small(rounds=2, out=tmp_path / "run")
    assert lost(tmp_path / "run") == []


def test_a_run_with_no_upload_does_not_succeed(killed_at, train_small, tmp_path):
    with killed_at(MetaStrategy, "aggregate_train"):
        train_small(rounds=1, privacy="central", out=tmp_path / "run")
    with pytest.raises(coldframe.InputError, match="nothing to resume"):
        coldframe.train(out=tmp_path / "run", resume=True)
    with pytest.raises(coldframe.RunError, match="no upload arrived"):
        train_small(rounds=1, dropout=0.999999, seed=0)
    assert not [*tmp_path.glob("*/release")]


def test_resuming_on_a_full_disk_burns_nothing(asked, cli, killed_run):
    out = killed_run("--set", "trains=all")
    size = (out / "private/work/checkpoint.safetensors").stat().st_size
    assert size > max(path.stat().st_size for path in out.glob("private/work/shards/*"))
    for limit in (size - 1, size - 1, 10):
        with no_file_past(limit):
            outcome = cli("train", "--resume", "--out", out)
        assert (outcome.code, outcome.err.count("the disk is full")) == (1, 1)
    assert (lost(out), asked) == ([3], [1, 2, 3, 4, 5, 6])


def test_a_tally_that_does_not_fit_costs_no_round(monkeypatch, train_small):
    monkeypatch.setattr("common.shards.sealed", no_room)
    summary = train_small(rounds=2).summary
    assert (summary["rounds"], summary["rounds_lost"]) == (2, 0)


def test_a_round_waits_for_room_that_was_promised(asked, monkeypatch, train_small):
    sync, refusals = storage.sync, [no_room, no_room]

    def syncing(path):
        (refusals.pop() if refusals and "reserved" in path.name else sync)(path)

    monkeypatch.setattr(storage, "sync", syncing)
    monkeypatch.setattr(charges, "_RETRY_SECONDS", 0.01)
    with pytest.warns(UserWarning, match="the disk is full"):
        summary = train_small(rounds=2).summary
    assert (summary["rounds_lost"], asked, refusals) == (0, [1, 2], [])
