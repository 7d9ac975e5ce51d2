import json
import os
import shutil
import subprocess
import tomllib
from pathlib import Path

import pandas as pd
import pytest
import yaml

import coldframe
from coldframe.deployment.compose import CHECKOUT, FILE, GPU_FILE, checkout_documents


def test_the_checkouts_compose_files_are_current():
    for file, text in checkout_documents().items():
        assert (CHECKOUT / file).read_text() == text, "run python -m coldframe.deployment.compose"


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="docker-compose is not installed")
@pytest.mark.parametrize("files", [[FILE], [FILE, GPU_FILE]])
def test_docker_compose_accepts_the_files(make, files):
    for folder, count in ((CHECKOUT, 8), (make(nodes=12), 14)):
        command = ["docker-compose", *(f"--file={folder / file}" for file in files), "--profile=*"]
        config = json.loads(subprocess.check_output([*command, "config", "--format=json"]))
        assert len(config["services"]) == count
        ports = [port for one in config["services"].values() for port in one.get("ports", [])]
        assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
        assert not any(one["user"].startswith("0") for one in config["services"].values())


def test_each_container_sees_only_its_own_data_and_keys(make, given):
    folder = make(nodes=3)
    seen = {}
    for name, service in yaml.safe_load((folder / FILE).read_text())["services"].items():
        files = [p for mount in service["volumes"] for p in (folder / mount["source"]).rglob("*")]
        seen[name] = b"".join(path.read_bytes() for path in files if path.is_file())
    secrets = [path.read_bytes() for path in folder.rglob("*.key")]
    assert len(secrets) == 5
    for private in (*secrets, *Path(given["roster"]).read_bytes().split()):
        holders = [name for name, content in seen.items() if private in content]
        assert len(holders) == 1
        assert private in secrets or holders[0].startswith("node")
    assert all(path.stat().st_mode & 0o077 == 0 for path in (folder, *folder.rglob("*.key")))
    assert (folder / ".gitignore").read_text() == "*\n"
    parts = pd.concat(map(pd.read_csv, sorted(folder.glob("node-*/ratings.csv"))))
    assert parts.reset_index(drop=True).equals(pd.read_csv(given["data"]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"items": None}, "give --items"),
        ({"scale": None}, "give --scale"),
        ({"roster": None}, "give --roster"),
        ({"roster": __file__}, "the roster"),
        ({"nodes": 61}, "only 60 users"),
        ({"engine": "ray"}, "no meaning in a deployed run"),
        ({"epsilom": 1}, "did you mean 'epsilon'"),
        ({"host": "a b"}, "option host"),
        ({"out": "../up"}, "option out"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_bad_input_leaves_nothing(make, tmp_path, options, message):
    with pytest.raises(coldframe.InputError, match=message):
        make(**options)
    assert not any(tmp_path.iterdir())


def test_a_deployment_is_never_written_over(make, cli):
    assert "already exists" in cli("deploy", "init", make()).err


def test_a_node_joins_from_another_host(wire, cli, given, tmp_path):
    folder = wire(nodes=0, host="link.example.org").folder
    data = ("--data", given["data"], "--roster", given["roster"], "--set", "held_out=0.2")
    link = ("--public", folder / "public", "--superlink", "link.example.org:8000")
    node = folder / "clinic"
    card = cli("deploy", "join", node, "--name", "clinic", *link, *data).out.strip()
    assert "person-" not in Path(card).read_text()
    assert cli("deploy", "admit", folder, card).code == 0
    assert "already has a node" in cli("deploy", "admit", folder, card).err
    run = type(wire("unused"))(folder).operate()
    assert coldframe.load(run).summary["rounds"] <= 6
    files = ("--history", node / "ratings.csv", "--test", node / "test.csv")
    assert 0 < json.loads(cli("evaluate", run / "release", *files, "--json").out)["rmse"] < 2
    assert cli("ledger", node, "--users").out.count("\n") == 61


def test_up_starts_runs_and_stops_even_after_a_failure(make, cli, tmp_path, monkeypatch):
    docker = tmp_path / "docker"
    docker.write_text(f'#!/bin/sh\nshift 3\necho "$@" >> "{tmp_path}/calls"\n[ "$1" != run ]\n')
    docker.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    folder = make()
    (folder / "runs" / "run-1").mkdir()
    assert cli("deploy", "up", folder, "--epsilon", 2).code == 1
    assert (tmp_path / "calls").read_text().splitlines() == [
        "up --detach node-1 node-2 superlink",
        "run --rm --no-deps -T server",
        "down --remove-orphans",
    ]
    chosen = tomllib.loads((folder / "operator" / "run.toml").read_text())
    assert chosen == {"epsilon": 2, "out": "run-2"}
    assert "already set up" in cli("deploy", "up", folder, "--budget", 99).err
    assert "no run run-2" in cli("deploy", "up", folder, "--resume").err
