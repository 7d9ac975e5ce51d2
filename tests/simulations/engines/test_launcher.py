"""The Ray launcher, with the toy task and ClientApp beside this file."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
import torch

from common.config.base import EngineSettings
from common.errors import InputError, RunError
from simulations.engines.launcher import federation, launch
from simulations.engines.run import run_task
from simulations.progress import no_progress

HANGING_RUN = """
import pathlib, signal
from common.config.base import EngineSettings
from simulations.engines.run import run_task
from simulations.tasks import TASKS
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits "ignore".
TASKS["train"].module = "toy_task"
run_task("train", pathlib.Path.cwd(), EngineSettings(engine="ray", nodes=1), show_progress=True)
"""


@pytest.fixture(autouse=True)
def toys_on_path(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)


def run_toy(folder, job, progress=no_progress, **settings):
    folder.mkdir(exist_ok=True)
    (folder / "job.json").write_text(json.dumps(job))
    launch("toy_task", folder, EngineSettings(**settings), progress, "toy_client:app")
    return json.loads((folder / "seen.json").read_text())


def family(process=None):
    members = (process or psutil.Process()).children(recursive=True)
    assert "raylet" in {member.name() for member in members}
    return members


@pytest.mark.slow
def test_a_gpu_fraction_reaches_the_actors_and_limits_how_many_run_at_once(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"GPU": 1, "CPU": 3}')
    for name in ("client", "common"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('a file of the user')")
    monkeypatch.chdir(tmp_path)
    before, reports, started = psutil.Process().children(), [], []

    def progress(*report):
        reports.append(report)
        started.extend([] if started else set(family()) - set(before))

    seen = run_toy(Path("run"), "work", progress, nodes=3, gpus_per_node=0.5)
    assert [node["gpu_share"] for node in seen["nodes"]] == [0.5] * 3
    assert {node["cuda"] for node in seen["nodes"]} == {torch.cuda.is_available()}
    spans = [reply["span"] for reply in seen["replies"]]
    # The CPUs would allow three.
    assert max(sum(start <= at < end for start, end in spans) for at, _ in spans) == 2
    assert reports == [(1, 2, "nodes found"), (2, 2, "done")]
    assert not [process for process in started if process.is_running()]
    assert not Path(seen["environment"]["HOME"]).exists()


def test_a_failing_server_app_names_its_cause_and_leaves_no_process(tmp_path):
    before, started = psutil.Process().children(), []
    with pytest.raises(RunError, match=r"ZeroDivisionError: the toy broke \(log: .*engine.log\)$"):
        run_toy(tmp_path, "fail", lambda *_: started.extend(set(family()) - set(before)), nodes=1)
    assert started
    assert not [process for process in started if process.is_running()]
    assert "toy_task.py" in (tmp_path / "private/engine.log").read_text()


@pytest.mark.parametrize(
    ("stop", "message"),
    [
        (signal.SIGINT, "interrupted by Ctrl-C"),
        pytest.param(signal.SIGTERM, "interrupted by SIGTERM", marks=pytest.mark.slow),
        pytest.param(signal.SIGKILL, None, marks=pytest.mark.slow),
    ],
)
def test_a_run_is_private_and_a_signal_leaves_no_process(
    tmp_path, stop, message, assert_private_ray
):
    (tmp_path / "job.json").write_text('"hang"')
    command = [sys.executable, "-c", HANGING_RUN]
    with psutil.Popen(
        command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as run:
        try:
            assert run.stderr.readline() == "train 1/2 nodes found\n"
            supervisor, *started = family(run)
            home = Path(supervisor.cwd())
            assert_private_ray(started)
        finally:
            os.killpg(run.pid, stop)  # As a terminal does.
        said = run.communicate(timeout=60)[1]
    assert run.returncode != 0
    if message:
        assert message in said
        assert not supervisor.is_running()
    else:  # Nobody is left to wait for the supervisor, or perhaps to collect it.
        psutil.wait_procs([supervisor], timeout=10)
    assert not [process for process in started if process.is_running()]
    assert not home.exists()


@pytest.mark.slow
def test_two_launches_at_once_keep_apart(tmp_path):
    with ThreadPoolExecutor() as pool:
        good = pool.submit(run_toy, tmp_path / 'it\'s "good" é', "work", nodes=1)
        bad = pool.submit(run_toy, tmp_path / "bad", "refuse", nodes=1)
    assert len(good.result()["replies"]) == 1
    with pytest.raises(InputError, match=r"^line 3 of ratings\.csv is odd$"):
        bad.result()


@pytest.mark.slow
def test_ray_without_a_gpu_names_the_option(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"GPU": 0}')
    before = psutil.Process().children()
    with pytest.raises(InputError, match=r"no room .* gpus_per_node=0\.25"):
        run_toy(tmp_path, "work", gpus_per_node=0.25)
    assert psutil.Process().children() == before


@pytest.mark.parametrize("engine", ["local", "ray"])
@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [
        ("gpus_per_node", 0.25, "no GPU"),
        ("gpus_per_node", 1.5, "whole number"),
        ("cpus_per_node", 100_000, "CPUs"),
    ],
)
def test_missing_resources_are_refused_before_anything_starts(
    tmp_path, monkeypatch, engine, option, value, cause
):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    settings = EngineSettings(engine=engine, **{option: value})
    with pytest.raises(InputError, match=f"{option}={value}: .*{cause}"):
        run_task("train", tmp_path, settings, show_progress=False)


def test_a_large_machine_starts_no_more_actors_than_nodes(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    settings = EngineSettings(nodes=3, cpus_per_node=2)
    assert federation(settings)["backend_config"]["init_args"] == {"num_cpus": 6}
    monkeypatch.setenv("RAY_ADDRESS", "auto")  # Ray refuses a CPU count for a running cluster.
    assert "init_args" not in federation(settings)["backend_config"]
