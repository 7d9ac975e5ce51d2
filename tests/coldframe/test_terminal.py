import io
import os
import subprocess
import sys

import pandas as pd
import pytest

import coldframe
from common.terminal import guard_output
from simulations.progress import progress_bar

CODES = "\x1b]0;x\x07\x1b[31m\x9b2J\u202e"
QUICK = ("--privacy", "none", "--rounds", "12", "--seed", "0")


def is_clean(text):
    return text.replace("\n", "").isprintable()


@pytest.fixture(scope="module")
def hostile(tmp_path_factory, small_frame):
    """Ratings and items with escape codes in every name, and a run trained on them."""
    folder = tmp_path_factory.mktemp("hostile")
    data, items, run = (folder / f"{CODES}{name}" for name in ("r.csv", "i.csv", "run"))
    frame = small_frame.assign(user=CODES + small_frame["user"], item=CODES + small_frame["item"])
    frame.assign(**{f"note{CODES}": "x"}).to_csv(data, index=False)
    pd.DataFrame({"item": frame["item"].unique(), "title": CODES}).to_csv(items, index=False)
    coldframe.train(data, items=items, privacy="none", rounds=2, out=run)
    return data, items, run


def test_no_command_passes_on_an_escape_code(cli, hostile, tmp_path):
    data, items, run = hostile
    for code, *command in (
        (0, "inspect", data, "--items", items),
        (0, "train", "--data", data, "--items", items, *QUICK, "--out", tmp_path / CODES),
        (0, "export", run, "--out", tmp_path / f"split{CODES}"),
        (2, "inspect", tmp_path / f"absent{CODES}\r\udcff.csv"),
        (2, "train", "--out", run),
        (2, "train", f"--{CODES}"),
    ):
        outcome = cli(*command)
        assert outcome.code == code, outcome.err
        assert is_clean(outcome.out + outcome.err), command
        assert "[31m" in outcome.out + outcome.err


def test_csv_keeps_its_ids_in_a_pipe_and_is_safe_on_a_terminal(cli, hostile, monkeypatch):
    data, _, run = hostile
    commands = [("predict", run, "--pairs", data), ("recommend", run, "--history", data)]
    for command in commands:
        piped = pd.read_csv(io.StringIO(cli(*command).out))
        assert set(piped["user"]) == set(pd.read_csv(data)["user"])
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    for command in commands:
        shown = cli(*command).out
        assert is_clean(shown)
        assert "u001" in shown


def test_a_bar_passes_on_no_code_from_a_note_or_a_message(capsys, monkeypatch):
    for name, value in {"TTY_COMPATIBLE": "1", "FORCE_COLOR": "1", "TERM": "xterm"}.items():
        monkeypatch.setenv(name, value)
    with guard_output(), progress_bar("train") as progress:
        progress(3, 4, "\x1b[41mnote")
        print("\x1b[41mmessage", file=sys.stderr)
    err = capsys.readouterr().err
    assert all(part in err for part in ("\x1b[", "note", "message"))
    assert "\x1b[41m" not in err


@pytest.fixture
def closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w", buffering=1) as pipe:
        yield pipe


def test_work_goes_on_when_nobody_reads(cli, hostile, closed_pipe, tmp_path):
    data, _, _ = hostile
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "stdout", closed_pipe)
        patch.setattr(sys, "stderr", closed_pipe)
        assert cli("train", "--data", data, *QUICK, "--out", tmp_path / "run").code == 0
    assert coldframe.load(tmp_path / "run").summary["rounds"] == 12


def test_predict_ends_quietly_when_nobody_reads(cli, hostile, closed_pipe):
    data, _, run = hostile
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "stdout", closed_pipe)
        outcome = cli("predict", run, "--pairs", data, "--history", data)
    closed_pipe.flush()
    assert (outcome.code, outcome.err) == (0, "")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "result"),
    [
        (["train", *QUICK], "summary.json"),
        (["sweep", "--data", "demo", "--epsilon", "1", "--set", "rounds=2"], "results.csv"),
        (["transfer", "--target", "demo-target", "--set", "epochs=2"], "summary.json"),
    ],
)
def test_a_process_whose_pipe_has_closed_finishes(command, result, closed_pipe, tmp_path):
    line = [sys.executable, "-m", "coldframe", *command, "--engine", "local", "--out", tmp_path]
    assert subprocess.run(line, stdout=closed_pipe, stderr=closed_pipe).returncode == 0
    assert (tmp_path / result).exists()
