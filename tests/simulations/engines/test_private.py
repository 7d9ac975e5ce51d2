"""The environment in which Flower and Ray start, and the address of a user's own cluster."""

import socket

import pytest

from simulations.engines.cluster import check_cluster, cluster_address
from simulations.engines.private import private_environment


def test_the_callers_environment_cannot_open_a_private_ray(tmp_path, monkeypatch):
    switches = ["FLWR_TELEMETRY_ENABLED", "RAY_USAGE_STATS_ENABLED"]
    switches += ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"]
    for name in [*switches, "FLWR_HOME", "FLWR_LOCAL_CONTROL_API_PORT", "RAY_AUTH_TOKEN"]:
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("RAY_AUTH_MODE", "disabled")
    monkeypatch.setenv("RAY_ADDRESS", "local")
    environment, other = (private_environment(tmp_path, cluster_address()) for _ in range(2))
    assert {environment[name] for name in switches} == {"0"}
    assert environment["HOME"] == environment["FLWR_HOME"] == str(tmp_path)
    assert "FLWR_LOCAL_CONTROL_API_PORT" not in environment
    assert environment["RAY_AUTH_MODE"] == "token"
    assert environment["RAY_AUTH_TOKEN"] != other["RAY_AUTH_TOKEN"]


def test_a_cluster_is_joined_on_its_own_terms(tmp_path, monkeypatch):
    own = ["RAY_AUTH_MODE", "RAY_AUTH_TOKEN", "RAY_TMPDIR", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"]
    for name in [*own, "RAY_AUTH_TOKEN_PATH"]:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    (token := tmp_path / ".ray/auth_token").parent.mkdir()
    token.touch()
    environment = private_environment(tmp_path / "other", "auto")
    assert not environment.keys() & own
    assert (environment["RAY_ADDRESS"], environment["RAY_AUTH_TOKEN_PATH"]) == ("auto", str(token))


@pytest.mark.parametrize("scheme", ["", "ray://"])
def test_an_address_that_answers_is_accepted(scheme, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as server:
        monkeypatch.setenv("RAY_ADDRESS", f"{scheme}127.0.0.1:{server.getsockname()[1]}")
        check_cluster()
        server.settimeout(5)
        server.accept()[0].close()


@pytest.mark.parametrize("command", [["sweep"], ["train", "--engine", "ray"]])
@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ("127.0.0.1:{}", "no cluster answers"),
        ("ray://127.0.0.1:{}", "Connection refused"),
        ("http://127.0.0.1:{}", "a dashboard's address"),
        ("ray://127.0.0.1", "expected HOST:PORT"),
    ],
)
def test_an_address_is_refused_at_once_for_its_cause(
    cli, tmp_path, monkeypatch, command, form, cause
):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        monkeypatch.setenv("RAY_ADDRESS", address := form.format(unused.getsockname()[1]))
        done = cli(*command, "--out", tmp_path / "out")
    assert (done.code, list(tmp_path.iterdir())) == (2, [])
    assert f"RAY_ADDRESS={address}: " in done.err
    assert cause in done.err
