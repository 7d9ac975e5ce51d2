"""Real processes, killed by real signals or on a disk that is really full."""

import json
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import coldframe
from common.storage import read_arrays, read_json

pytestmark = pytest.mark.slow
TRAIN = [sys.executable, "-m", "coldframe", "train"]
ROUNDS = 600

# Fills the disk in a different round and to a different brim each time, and then resumes twice.
FILLING = """
import json, os, sys
from pathlib import Path
import coldframe
from server.strategy import MetaStrategy

data, disk = sys.argv[1], Path(sys.argv[2])
configure, asked, errors = MetaStrategy.configure_train, [], []

def filling(strategy, number, *rest):
    asked.append(number)
    if number % 2 == 0:
        room = os.statvfs(disk)
        left = 2048 * (number - 2)
        (disk / "filler").write_bytes(bytes(max(0, room.f_bavail * room.f_frsize - left)))
    return configure(strategy, number, *rest)

MetaStrategy.configure_train = filling
options, run = {"data": data, "rounds": 10, "trains": "all"}, None
while run is None:
    (disk / "filler").unlink(missing_ok=True)
    for _ in range(3):
        try:
            run = coldframe.train(out=disk / "run", **options)
        except coldframe.RunError as error:
            errors.append(str(error))
        options = {"resume": True}
print(json.dumps([asked, errors, run.summary["rounds_lost"]]))
"""


def charged(out):
    path = out / "private/work/charged.json"
    return read_json(path)["rounds"] if path.exists() else 0


def lost(out):
    path = out / "private/work/checkpoint.safetensors"
    records = read_arrays(path)[1]["records"] if path.exists() else []
    return charged(out) - sum(not record.get("lost") for record in records)


def test_twenty_kills_lose_at_most_a_round_each(cli, ratings, tmp_path):
    out, random, losses = tmp_path / "run", np.random.default_rng(0), []
    first = ["--data", ratings, "--rounds", str(ROUNDS), "--out", out]
    started = time.monotonic()
    subprocess.run([*TRAIN, *first, "--dry-run"], check=True, capture_output=True)
    start_up = time.monotonic() - started
    for kill in range(20):
        begun, before, lost_before = (
            (out / "private/settings.json").exists(),
            charged(out),
            lost(out),
        )
        if not begun:
            assert "nothing to resume" in cli("train", "--resume", "--out", out).err
        process = subprocess.Popen([*TRAIN, *(["--resume", "--out", out] if begun else first)])
        # A third of the kills come in start-up, unless a round is charged sooner.
        deadline = time.monotonic() + (start_up * random.random() if kill % 3 == 0 else 600)
        while charged(out) == before and time.monotonic() < deadline and process.poll() is None:
            time.sleep(0.005)
        time.sleep(0.1 * random.random())
        process.send_signal(number := (signal.SIGKILL, signal.SIGTERM)[kill % 2])
        assert process.wait() in (-number, 128 + number)
        losses.append(lost(out) - lost_before)
    summary = coldframe.train(out=out, resume=True).summary
    print(f"rounds lost to each kill: {losses}")
    assert set(losses) == {0, 1}
    assert (summary["rounds"], summary["rounds_lost"]) == (ROUNDS, sum(losses))


def test_a_full_disk_loses_no_round(ratings, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mounting = 'mount -t tmpfs -o size=2m tmpfs "$0" && exec "$@"'
    on_small_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c", mounting, disk]
    if sys.platform != "linux" or subprocess.run([*on_small_disk, "true"]).returncode:
        pytest.skip("a small disk cannot be mounted here")
    command = [*on_small_disk, sys.executable, "-c", FILLING, ratings, disk]
    done = subprocess.run(command, check=True, stdout=subprocess.PIPE, timeout=300)
    asked, errors, rounds_lost = json.loads(done.stdout)
    print(f"{len(errors)} attempts met a full disk")
    assert (asked, rounds_lost) == ([*range(1, 11)], 0)
    assert errors
    assert all(error.startswith("the disk is full") for error in errors)
