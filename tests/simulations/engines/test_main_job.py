"""The train task, as users start it, on every engine."""

import json
import os
import re
import shutil
import site
import socket
import subprocess
import sys
import sysconfig
import time
import venv
from contextlib import suppress
from pathlib import Path

import httpx
import numpy as np
import psutil
import pytest
from safetensors.numpy import load_file

import coldframe
from common.errors import InputError
from simulations.app import run_experiment
from simulations.engines.bundle import PACKAGES
from simulations.engines.local import LocalGrid
from simulations.engines.private import NO_OUTSIDE_CALLS, private_environment, private_home

ROOT = Path(__file__).parents[3]
USERS = 12


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """Settings of a short run on synthetic ratings, in which a round leaves some nodes idle."""
    random = np.random.default_rng(0)
    data = tmp_path_factory.mktemp("data") / "ratings.csv"
    rows = [
        f"{user},{item},{random.integers(1, 6)}\n"
        for user in range(USERS)
        for item in random.choice(30, random.integers(8, 25), replace=False)
    ]
    data.write_text("".join(["user,item,rating\n", *rows]))
    settings = {"privacy": "none", "split": "random", "seed": 3, "cohort": 6, "rounds": 8}
    return settings | {"data": str(data)}


def weights(run):
    stored = load_file(run / "release/model.safetensors")
    return np.concatenate([stored[name].ravel() for name in sorted(stored)])


@pytest.fixture(scope="module")
def expected(job, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    coldframe.train(**job, out=folder / "whole")
    coldframe.train(**job | {"rounds": 7}, out=folder / "short")
    # One round moves the model by much more than the tolerance.
    assert np.abs(weights(folder / "whole") - weights(folder / "short")).max() > 1e-3
    return weights(folder / "whole")


def assert_same_model(run, expected):
    np.testing.assert_allclose(weights(run), expected, rtol=0, atol=1e-4)


def flags(job):
    return [f"--set={key}={value}" for key, value in job.items()]


def call(*command, check=True, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=400, **options)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def plant_clashing_files(folder):
    for name in ("client", "common"):
        (folder / f"{name}.py").write_text("MINE = True\n")


@pytest.fixture
def flwr():
    """Flower's command in the checkout. The SuperLink that it leaves running ends with the test."""
    with private_home() as home, socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        environment = private_environment(home)
        environment["FLWR_LOCAL_SUPERLINK_HTTP_API_PORT"] = str(probe.getsockname()[1])
        del environment["PYTHONPATH"]
        probe.close()
        yield lambda *arguments: call("flwr", *arguments, cwd=ROOT, env=environment).stdout
        for process in psutil.process_iter(["environ", "name"]):
            if (process.info["environ"] or {}).get("FLWR_HOME") == str(home):
                with suppress(psutil.NoSuchProcess):
                    process.kill()


def run_config(values):
    return " ".join(f"{key}={json.dumps(value)}" for key, value in values.items())


def test_one_user_per_node_in_process(job, expected, tmp_path):
    coldframe.train(**job, nodes=USERS, out=tmp_path / "run")
    assert_same_model(tmp_path / "run", expected)


def test_two_nodes_on_ray_beside_clashing_files(job, expected, cli, tmp_path, monkeypatch):
    plant_clashing_files(tmp_path)
    monkeypatch.chdir(tmp_path)
    outcome = cli("train", *flags(job), "--engine", "ray", "--out", "run")
    assert outcome.code == 0, outcome.err
    assert "RMSE" in outcome.out
    assert "train 8/8" in outcome.err
    assert_same_model(tmp_path / "run", expected)


def test_the_readmes_flwr_run_is_private_with_one_user_per_node(
    job, expected, tmp_path, assert_private_ray
):
    config = run_config(job | {"nodes": USERS, "out": "~/run"})
    federation = f"num-supernodes={USERS} client-resources-num-cpus=1 init-args-num-cpus=1"
    command = ["scripts/local-only", "flwr", "run", ".", "--stream", "--run-config", config]
    shell = {key: value for key, value in os.environ.items() if not key.startswith(("FLWR", "RAY"))}
    shell |= {"HOME": str(tmp_path), "VIRTUAL_ENV": sys.prefix, "HTTP_PROXY": "http://127.0.0.1:0"}
    shell["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), shell["PATH"]])
    command += ["--federation-config", federation]
    with psutil.Popen(command, cwd=ROOT, env=shell, stdout=subprocess.PIPE, text=True) as run:
        try:
            while not (tmp_path / "run").exists():  # It is made once Ray is up.
                assert run.poll() is None, run.stdout.read()
                time.sleep(0.02)
            family = run.children(recursive=True)
            (link,) = (one for one in family if "--simulation" in one.cmdline())
            (runtime,) = (one for one in family if one.name() == "flwr-simulation")
            assert NO_OUTSIDE_CALLS.items() <= link.environ().items()
            runtime.suspend()  # So that the run outlasts the check.
            assert_private_ray(runtime.children(recursive=True))
            port = link.environ()["FLWR_LOCAL_SUPERLINK_HTTP_API_PORT"]
            assert httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).status_code == 403
            runtime.resume()
            log = run.stdout.read()
        except BaseException:
            run.terminate()
            raise
    assert f"Run folder: {tmp_path / 'run'}" in log
    assert "RMSE" in log
    assert_same_model(tmp_path / "run", expected)
    assert not [process for process in family if process.is_running()]


@pytest.mark.slow
def test_a_failing_flwr_run_says_why_and_is_listed_as_failed(flwr):
    log = flwr("run", ".", "--stream", "--run-config", "epsilon=-1")
    assert "error: option epsilon=-1" in log
    assert json.loads(flwr("ls", "--format", "json"))["runs"][0]["status"] == "finished:failed"


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"task": "sweep"}, "expected train or transfer"),
        ({"engine": "local"}, "coldframe train"),
        ({"nodes": 5}, "Flower gave 2: add --federation-config 'num-supernodes=5'"),
        ({"gpus_per_node": 0.5}, "client-resources-num-gpus=0.5"),
        ({"task": "transfer", "rounds": 3, "clip": ""}, "^unknown option 'rounds'"),
    ],
)
def test_a_run_config_that_flower_cannot_honour_is_refused(config, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        run_experiment(LocalGrid(2), config | {"out": str(tmp_path / "run")})
    assert not (tmp_path / "run").exists()


def test_a_gpu_share_without_a_gpu_exits_before_a_folder_is_made(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    outcome = cli("train", "--engine=ray", "--set=gpus_per_node=0.25", "--out", tmp_path / "run")
    assert outcome.code == 2
    assert "gpus_per_node=0.25" in outcome.err
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("name", ["client", "common"])
def test_a_clashing_file_is_named_to_a_script_and_ignored_by_the_command(name, tmp_path):
    (tmp_path / f"{name}.py").write_text("MINE = True\n")
    (tmp_path / "script.py").write_text("import coldframe\n")
    script = call(sys.executable, "script.py", cwd=tmp_path, check=False)
    assert f"{tmp_path / name}.py hides" in script.stderr
    command = Path(sysconfig.get_path("scripts"), "coldframe")
    assert "train" in call(command, "--help", cwd=tmp_path).stdout


def copy_of_the_source(folder):
    for name in PACKAGES:
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    return folder


def wheel(source):
    call(sys.executable, "-m", "hatchling", "build", "-t", "wheel", cwd=source)
    return next(source.glob("dist/*.whl"))


def git_url(source):
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "Copy"]):
        call("git", *step, cwd=source)
    return f"git+{source.as_uri()}"


def environment_with_our_dependencies(folder):
    """Sees this environment's libraries, but not its .pth files and so not the checkout."""
    venv.create(folder, with_pip=True, symlinks=True)
    packages = next(folder.glob("lib/python*/site-packages"))
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    for script in Path(sysconfig.get_path("scripts")).glob("fl[ow]*"):
        copy = folder / "bin" / script.name
        copy.write_text(f"#!{folder}/bin/python\n" + script.read_text().partition("\n")[2])
        copy.chmod(0o755)
    return folder / "bin"


def install(package, tmp_path, monkeypatch):
    """Install a copy, make `tmp_path` the working folder, and return the folder of scripts."""
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("PATH", os.defpath)  # The environment is not activated.
    monkeypatch.chdir(tmp_path)
    scripts = environment_with_our_dependencies(tmp_path / "env")
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--ignore-installed"]
    call(scripts / "pip", "install", *offline, package(copy_of_the_source(tmp_path / "source")))
    shutil.rmtree(tmp_path / "source")
    found = call(scripts / "python", "-c", "import server; print(server.__file__)").stdout
    assert found.startswith(str(tmp_path / "env"))
    return scripts


@pytest.mark.slow
def test_the_example_flower_app_trains_on_an_installed_wheel(tmp_path, monkeypatch):
    scripts = install(wheel, tmp_path, monkeypatch)
    app = shutil.copytree(ROOT / "examples" / "flower_app", tmp_path / "flower_app")
    local_only = [scripts / "python", "-P", "-m", "simulations.engines.local_only"]
    nodes = ["--federation-config", "num-supernodes=2 client-resources-num-cpus=1"]
    log = call(*local_only, "flwr", "run", ".", "--stream", *nodes, cwd=app).stdout
    # `flwr run` exits 0 even if the app fails.
    assert (scores := re.search(r"ratings: ([\d.]+) before training, ([\d.]+) after", log)), log
    assert float(scores[2]) < 0.9 * float(scores[1])
    assert "Item table: (40, " in log
    (release,) = map(coldframe.load, (app / "models").iterdir())
    assert release.privacy.releasable
    assert release.privacy.epsilon <= 8


@pytest.mark.slow
@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_installed_copy_runs_on_both_engines(package, job, expected, tmp_path, monkeypatch):
    scripts = install(package, tmp_path, monkeypatch)
    plant_clashing_files(tmp_path)
    for engine in ("local", "ray"):
        call(scripts / "coldframe", "train", *flags(job), "--engine", engine, "--out", engine)
        assert_same_model(tmp_path / engine, expected)
