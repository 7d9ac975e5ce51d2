"""Sweeps on a private Ray, and on a cluster of two nodes on loopback."""

import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import coldframe
from simulations.engines.launcher import private_environment

# A process with ROLE=stall finishes one trial, and hangs in the middle of its second.
PLUGIN = """
import os, pathlib, time
from common.privacy.mechanisms.additive import Gaussian

SEEN, STALLED = set(), pathlib.Path(__file__).with_name("stalled")

class Staged(Gaussian):
    def randomise_sum(self, total, users, noise_multiplier, noise):
        SEEN.add(noise_multiplier)
        role = os.environ.get("ROLE")
        if role == "stall" and len(SEEN) > 1:
            STALLED.touch()
            time.sleep(600)
        while role == "wait" and not STALLED.exists():
            time.sleep(0.1)
        if role == "crash" and noise_multiplier > 6:
            os._exit(1)
        if role == "crash":
            import ray
            STALLED.write_text(str(ray.get_runtime_context().get_assigned_resources()))
        return super().randomise_sum(total, users, noise_multiplier, noise)
"""
CLUSTER = """
import sys, time
from ray.cluster_utils import Cluster

cluster, size = Cluster(), {"num_cpus": 1, "object_store_memory": 10**8}
cluster.add_node(**size, include_dashboard=False, env_vars={"ROLE": "wait"})
worker = cluster.add_node(**size, env_vars={"ROLE": "stall"})
print(cluster.address, flush=True)
sys.stdin.read()
cluster.remove_node(worker, allow_graceful=False)
time.sleep(600)
"""


@pytest.fixture
def options(small_frame, tmp_path):
    small_frame.to_csv(tmp_path / "ratings.csv", index=False)
    (tmp_path / "staged.py").write_text(PLUGIN)
    files = {"data": tmp_path / "ratings.csv", "privacy": tmp_path / "staged.py"}
    return files | {"epsilon": "1,2,3,4,5,6", "seed": 0, "reference": False}


def start(options, out, **environment):
    """In a folder whose files would hide Coldframe's own packages, were it on the path."""
    (out.parent / "client.py").write_text("raise SystemExit('a file of the user')")
    flags = [word for key, value in options.items() for word in ("--set", f"{key}={value}")]
    command = [sys.executable, "-P", "-m", "coldframe", "sweep", *flags, "--out", out.name]
    return psutil.Popen(command, cwd=out.parent, env=os.environ | environment)


def wait_for(condition, process=None, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        assert process is None or process.poll() is None
        time.sleep(0.1)


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def raylets(root):
    return [one for one in root.children(recursive=True) if alive(one) and one.name() == "raylet"]


def kill_tree(root):
    with suppress(psutil.NoSuchProcess):
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
    root.wait()


def same_as_in_process(options, out):
    plain = coldframe.sweep(**options, engine="local", out=out.with_name("plain"))
    return (out / "results.csv").read_bytes() == (plain.path / "results.csv").read_bytes()


def test_a_killed_sweep_leaves_no_process_and_resumes_to_the_same_results(options, tmp_path):
    out = tmp_path / "study"
    sweep = start(options | {"cpus": 1}, out, ROLE="stall")
    try:
        wait_for((tmp_path / "stalled").exists, sweep)
        family = sweep.children(recursive=True)
        home = Path(family[0].cwd())
        assert raylets(sweep)
        links = [link for process in family for link in process.net_connections("tcp")]
        hosts = {end.ip.removeprefix("::ffff:") for link in links if (end := link.raddr)}
        assert hosts == {"127.0.0.1"}
        assert (home / "ray_bootstrap_config.yaml").exists()
    finally:
        sweep.kill()
        sweep.wait()
    wait_for(lambda: not any(map(alive, family)), seconds=30)
    assert not home.exists()
    (finished,) = out.glob("trials/*/summary.json")
    written = finished.stat().st_mtime_ns

    coldframe.sweep(**options, engine="local", out=out)
    assert finished.stat().st_mtime_ns == written
    assert same_as_in_process(options, out)


@pytest.mark.slow
def test_a_gpu_share_reaches_the_trial_and_a_crash_fails_only_its_own(
    options, tmp_path, monkeypatch
):
    monkeypatch.setenv("ROLE", "crash")
    options |= {"epsilon": "1,8", "gpus_per_trial": 0.25, "cpus_per_trial": 0.5, "cpus": 1}
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"GPU": 0}')
    with pytest.raises(coldframe.InputError, match="too few CPUs or GPUs"):
        coldframe.sweep(**options, out=tmp_path / "study")
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"GPU": 1}')
    with pytest.warns(UserWarning, match="worker died"):
        study = coldframe.sweep(**options, out=tmp_path / "study")
    assert study.results.rmse.notna().tolist() == [False, True]
    assert all(
        share in (tmp_path / "stalled").read_text() for share in ("'GPU': 0.25", "'CPU': 0.5")
    )


def test_a_cluster_that_is_not_there_is_refused_at_once(options, tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(coldframe.InputError, match="no cluster answers"):
            coldframe.sweep(**options, address=address, out=tmp_path / "study")


@pytest.mark.slow
def test_trials_run_on_both_nodes_of_a_cluster_and_survive_the_worker(options, tmp_path):
    out, pipes = tmp_path / "study", {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with tempfile.TemporaryDirectory(prefix="cf-", dir="/tmp") as home:
        (Path(home) / "ray_bootstrap_config.yaml").write_text("{}")
        environment = private_environment(Path(home))
        started = [psutil.Popen([sys.executable, "-c", CLUSTER], env=environment, **pipes)]
        try:
            address = started[0].stdout.readline().decode().strip()
            loopback = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
            started.append(sweep := start(options | {"address": address}, out, **loopback))
            wait_for((tmp_path / "stalled").exists, sweep)
            assert len(raylets(started[0])) == 2
            started[0].stdin.close()
            assert sweep.wait(300) == 0
            assert len(raylets(started[0])) == 1
        finally:
            for process in reversed(started):
                kill_tree(process)
    log = (out / "private/trials.log").read_text()
    assert len(set(re.findall(r"\(node (\w+)\)", log))) == 2
    assert log.count("finished") == 6
    assert same_as_in_process(options, out)
