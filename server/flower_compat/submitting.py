"""The operator's connection: it starts a run on the SuperLink, and is that run's ServerApp."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import httpx
from flwr.cli.build import build_fab_from_files
from flwr.common.constant import SubStatus
from flwr.common.serde import fab_to_proto, run_from_proto
from flwr.proto.control_pb2 import ListNodesRequest, StartRunRequest
from flwr.proto.runtime_pb2 import (
    AcquireTaskRequest,
    PullTaskInputRequest,
    PushTaskOutputRequest,
)
from flwr.supercore.constant import TASK_TOKEN_HEADER, TaskType
from flwr.supercore.control import ControlHttpClient
from flwr.supercore.fab import Fab
from flwr.supercore.heartbeat import HeartbeatSender, make_task_heartbeat_fn_http
from flwr.supercore.protobuf.client import ProtobufCall, ProtobufClient, ProtobufRequestContext
from flwr.supercore.runtime import RuntimeHttpClient
from flwr.supercore.task_identity import TaskIdentity
from flwr.superlink.grid import HttpGrid

from common.deployment import AUTHORITY_FILE, app_files
from server.members import KEY_HEADER

Client = TypeVar("Client", bound=ProtobufClient)


@dataclass(frozen=True)
class _Headers:
    values: dict[str, str]

    def intercept(self, context: ProtobufRequestContext, call_next: ProtobufCall) -> httpx.Response:
        context.request.headers.update(self.values)
        return call_next(context)


def app_bundle() -> bytes:
    """Build the archive of the deployment's one app."""
    return build_fab_from_files(app_files())[0]


@contextmanager
def submitted(
    folder: Path, address: str, bundle: bytes | None = None
) -> Iterator[tuple[HttpGrid, dict[str, int]]]:
    """Start a run, and yield its grid and each node's id. A lost link raises httpx.HTTPError."""
    headers = {KEY_HEADER: (folder / "operator.key").read_text().strip()}
    authority, bundle = (folder / AUTHORITY_FILE).read_bytes(), bundle or app_bundle()

    def connect(kind: type[Client]) -> Client:
        return kind.from_server_address(address, False, authority, [_Headers(headers)])

    with connect(ControlHttpClient) as control, connect(RuntimeHttpClient) as client:
        nodes = control.ListNodes(ListNodesRequest()).nodes_info
        fab = Fab(hashlib.sha256(bundle).hexdigest(), bundle, {})
        control.StartRun(StartRunRequest(fab=fab_to_proto(fab)))
        wanted = AcquireTaskRequest(supported_task_types=[TaskType.SERVER_APP])
        headers[TASK_TOKEN_HEADER] = token = client.AcquireTask(wanted).token
        task = client.PullTaskInput(PullTaskInputRequest())
        TaskIdentity.task_id, TaskIdentity.run_id = task.task_id, task.run.run_id
        TaskIdentity.node_id = task.context.node_id
        grid = HttpGrid(address, token=token)
        grid._client = client  # Its own would lack the operator's key.
        grid.set_run(run_from_proto(task.run))
        heartbeat = HeartbeatSender(lambda: _beat(client))
        heartbeat.start()
        status = SubStatus.FAILED
        try:
            yield grid, {node.name: node.node_id for node in nodes}
            status = SubStatus.COMPLETED
        finally:
            heartbeat.stop()
            with suppress(httpx.HTTPError):
                client.PushTaskOutput(PushTaskOutputRequest(sub_status=status))


def _beat(client: RuntimeHttpClient) -> bool:
    """Send a heartbeat. It never fails, since a lost link shows in the run's own next call."""
    with suppress(httpx.HTTPError):
        make_task_heartbeat_fn_http(client)()
    return True
