import os
import subprocess
import sys
import time
import tracemalloc

import numpy as np
import pytest
from safetensors.numpy import load_file

import coldframe
from common.errors import InputError
from server import loop
from server.strategy import MetaStrategy


class KilledError(Exception):
    pass


def weights_of(run):
    return np.concatenate(
        [*map(np.ravel, load_file(run.path / "release/model.safetensors").values())]
    )


@pytest.fixture
def interrupted(train_small, monkeypatch, tmp_path):
    """Dies once round `at` has been uploaded and before it is stored, then resumes."""

    def run(at, **options):
        aggregate, sent = MetaStrategy.aggregate_train, []

        def dying(strategy, number, replies):
            result = aggregate(strategy, number, replies)
            sent.append(number)
            if len(sent) == at:
                raise KilledError
            return result

        with monkeypatch.context() as patch:
            patch.setattr(MetaStrategy, "aggregate_train", dying)
            patch.setattr(loop, "_CHECKPOINT_SHARE", np.inf)
            with pytest.raises(KilledError):
                train_small(out=tmp_path / "killed", **options)
            return train_small(out=tmp_path / "killed", resume=True), sent

    return run


@pytest.mark.parametrize(
    "options",
    [
        {"rounds": 10, "factors": 2},
        {"rounds": 10, "privacy": "central", "sample_rate": 0.5, "adaptive_clip": True},
        {"privacy": "none", "dim": 4, "patience": 1},
    ],
)
def test_a_seeded_run_resumes_to_the_same_model(options, interrupted, train_small):
    resumed, _ = interrupted(6, seed=2, **options)
    whole = train_small(seed=2, **options)
    np.testing.assert_array_equal(weights_of(resumed), weights_of(whole))
    assert resumed.privacy == whole.privacy
    assert resumed.summary["curve"] == whole.summary["curve"]


@pytest.mark.parametrize("privacy", ["laplace", "central"])
@pytest.mark.parametrize("at", [1, 6])
def test_without_a_seed_a_charged_round_is_never_sent_again(privacy, at, interrupted):
    resumed, sent = interrupted(at, privacy=privacy, rounds=10)
    assert sent == list(range(1, 11))
    assert (resumed.summary["rounds"], resumed.summary["rounds_lost"]) == (10, 1)
    assert resumed.privacy.epsilon <= 8


def test_a_run_is_never_overwritten_or_continued_differently(train_small, small_frame, tmp_path):
    run = train_small(small_frame, rounds=2)
    before = weights_of(run)
    for data, options, message in [
        (small_frame, {}, "already exists"),
        (small_frame, {"resume": True, "rounds": 3}, "rounds=2"),
        (small_frame[1:], {"resume": True}, "data has changed"),
    ]:
        with pytest.raises(InputError, match=message):
            train_small(data, out=run.path, **options)
    np.testing.assert_array_equal(weights_of(coldframe.train(out=run.path, resume=True)), before)
    with pytest.raises(InputError, match="already exists"):
        train_small(out=tmp_path)


@pytest.mark.slow
def test_a_process_killed_at_each_stage_resumes_to_the_same_model(small_frame, tmp_path):
    small_frame.to_csv(tmp_path / "ratings.csv", index=False)
    options = {"data": tmp_path / "ratings.csv", "rounds": 60, "seed": 1, "privacy": "central"}
    out = tmp_path / "killed"
    flags = [f"--{key}={value}" for key, value in (options | {"out": out}).items()]
    for stage in ("private", "private/plan.json", "private/work/checkpoint.safetensors", "release"):
        resume = ["--resume"] * (out / "private/settings.json").exists()
        process = subprocess.Popen([sys.executable, "-m", "coldframe", "train", *resume, *flags])
        while not (out / stage).exists() and process.poll() is None:
            time.sleep(0.001)
        process.kill()
        assert process.wait() < 0
    resumed = coldframe.train(out=out, resume=True)
    whole = coldframe.train(out=tmp_path / "whole", **options)
    np.testing.assert_array_equal(weights_of(resumed), weights_of(whole))


@pytest.mark.slow
def test_memory_is_flat_over_300_rounds(train_small, monkeypatch):
    aggregate, held = MetaStrategy.aggregate_train, []

    def watched(*arguments):
        held.append(tracemalloc.get_traced_memory()[0])
        return aggregate(*arguments)

    monkeypatch.setattr(MetaStrategy, "aggregate_train", watched)
    tracemalloc.start()
    try:
        summary = train_small(trains="all", rounds=300, cohort=8).summary
    finally:
        tracemalloc.stop()
    assert (min(held[-50:]) - min(held[50:100])) / 200 < summary["bytes_per_upload"] / 10


@pytest.mark.slow
def test_memory_follows_the_rows_of_100_000_users_by_a_million_items(tmp_path):
    items = np.arange(1_000_000)
    table = np.column_stack([items % 100_000, items + 10**9, 1 + items * 7 % 5])
    np.savetxt(tmp_path / "ratings.csv", table, "%d", ",", header="user,item,rating", comments="")
    flags = ["--data", tmp_path / "ratings.csv", "--rounds=2", "--out", tmp_path / "run"]
    process = subprocess.Popen([sys.executable, "-m", "coldframe", "train", *flags])
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    assert usage.ru_maxrss < 5 * 2**20  # KiB; one bit for each pair would be 12 GB
