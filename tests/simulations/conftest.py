import stat
from pathlib import Path

import grpc
import httpx
import pytest

# A call that changes nothing, for each kind of gRPC server that Ray starts.
RAY_CALLS = (
    "InternalKVGcsService/InternalKVKeys",
    "NodeManagerService/GetSystemConfig",
    "ObjectManagerService/FreeObjects",
    "CoreWorkerService/NumPendingTasks",
)


def _answer(port, token=None):
    """What a port of Ray's says to a caller: a gRPC status, or else an HTTP one."""
    headers = {"authorization": f"Bearer {token}"} if token else {}
    with grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel:
        for call in RAY_CALLS:
            try:
                channel.unary_unary(f"/ray.rpc.{call}")(b"", 60, tuple(headers.items()))
                return "OK"
            except grpc.RpcError as error:
                if error.code() == grpc.StatusCode.UNAVAILABLE:
                    break
                if error.code() != grpc.StatusCode.UNIMPLEMENTED:
                    return error.code().name
    url = f"http://127.0.0.1:{port}/get_runtime_envs_info"
    return httpx.post(url, headers=headers, trust_env=False, timeout=60).status_code


@pytest.fixture
def assert_private_ray():
    """Check the processes of a run that the test started, and call the ports that they hold."""

    def listening(process):
        return [link.laddr for link in process.net_connections("tcp") if link.status == "LISTEN"]

    def check(family):
        (store,) = (process for process in family if process.name() == "gcs_server")
        token, home = store.environ()["RAY_AUTH_TOKEN"], Path(store.environ()["RAY_TMPDIR"])
        ends = [end for process in family for end in listening(process)]
        assert {end.ip.removeprefix("::ffff:") for end in ends} == {"127.0.0.1"}
        assert {_answer(end.port) for end in ends} == {"UNAUTHENTICATED", 401}
        assert _answer(listening(store)[0].port, "0" * len(token)) == "UNAUTHENTICATED"
        assert _answer(listening(store)[0].port, token) == "OK"
        assert not [process for process in family if token in " ".join(process.cmdline())]
        assert stat.S_IMODE(home.stat().st_mode) == 0o700
        assert (home / "ray_bootstrap_config.yaml").exists()

    return check
