import json
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
import yaml

import coldframe
from client.owner import Owner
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


def test_only_the_owner_reads_a_partys_files_even_after_later_commands(make, cli, docker, given):
    folder = make(held_out=0.2)
    link = {"public": folder / "public", "superlink": "localhost:8000", "name": "clinic"}
    card = coldframe.deploy.join(
        folder / "clinic", data=given["data"], roster=given["roster"], **link
    )
    coldframe.deploy.admit(folder, card)
    docker()
    cli("deploy", "up", folder, "--epsilon", 1)
    paths = [folder, *folder.rglob("*")]
    open_to_others = {path.name for path in paths if path.stat().st_mode & 0o077}
    assert open_to_others <= {"public", "ca.crt", "catalogue.safetensors", "card.json"}
    user = yaml.safe_load((folder / FILE).read_text())["services"]["server"]["user"]
    assert {f"${{COLDFRAME_USER:-{p.stat().st_uid}:{p.stat().st_gid}}}" for p in paths} == {user}


def test_a_publishers_user_file_is_the_roster(make, given, tmp_path):
    data = tmp_path / "published"
    data.mkdir()
    shutil.copy(given["data"], data)
    ids = [*Path(given["roster"]).read_text().split(), "silent"]
    pd.DataFrame({"user_id": ids, "age": 30}).to_csv(data / "users.csv", index=False)
    folder = make(data=data, roster=None, nodes=1)
    assert (folder / "node-1" / "roster.txt").read_text().split() == sorted(ids)


@pytest.mark.parametrize("command", ["init", "join"])
def test_a_source_whose_reading_hangs_on_its_values_is_refused(make, cli, tmp_path, command):
    labels = tmp_path / "labels.csv"
    labels.write_text("user,item,rating\n" + "".join(f"{n},{n % 7},{n % 2}\n" for n in range(40)))
    arguments = ["--source", labels]
    if command == "join":
        public = make(profile="idt", source=labels, implicit=True) / "public"
        arguments = ["--data", labels, "--public", public, "--superlink", "a:1", "--name", "a"]
    outcome = cli("deploy", command, tmp_path / "new", *arguments)
    assert outcome.code == 2
    assert "taken for labels" in outcome.err
    assert not (tmp_path / "new").exists()


def test_a_delta_of_one_over_the_users_is_refused(wire, make, given):
    with pytest.raises(coldframe.InputError, match="with 60 users"):
        make("early", delta=1 / 60)
    grid = wire(budget_delta=0.9)
    with pytest.raises(coldframe.InputError, match="with 60 users"):
        grid.operate(delta=1 / 60)
    assert not grid.seen
    with pytest.raises(coldframe.InputError, match="with 60 users"):
        make("source", profile="idt", source=given["data"], delta=1 / 60)
    with pytest.warns(UserWarning, match="protects nobody"):
        make("lenient", profile="idt", source=given["data"], budget_delta=1 / 60)


def test_a_source_too_large_for_its_default_delta_is_refused(make, tmp_path):
    data = tmp_path / "large.csv"
    pd.DataFrame({"user": range(100_000), "item": "a"}).to_csv(data, index=False)
    with pytest.raises(coldframe.InputError, match="--budget-delta"):
        make(profile="idt", source=data)
    node = make(profile="idt", source=data, budget_delta=1e-7) / "source-1"
    Owner(node).check()
    (node / "policy.toml").write_text("")
    with pytest.raises(coldframe.InputError, match="100,000 users"):
        Owner(node).check()
