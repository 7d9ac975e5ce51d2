"""A Flower grid whose nodes answer in the caller's process."""

import itertools
from collections.abc import Iterable, Iterator

from flwr.app import Context, Message, RecordDict, UserConfig
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid

from client.app import app as client_app
from server.flower_compat.simulation import Run, allow_messages, set_message_id

_RUN_ID = _SERVER_ID = 1


class LocalGrid(Grid):
    """A Flower `Grid` whose nodes answer in this process, with no SuperLink and no Ray.

    A node computes its reply when it is pulled, so only one reply need exist at a time. An
    exception that leaves the ClientApp is raised to the caller as it is.

    Args:
        nodes: How many nodes there are. Each has `partition-id` and `num-partitions` in its
            `node_config`, as in Flower's simulation.
        run_config: The nodes' `run_config`.
        app: The ClientApp that every node runs. Default: that of `coldframe train`.

    Example:
        >>> from coldframe.flower import LocalGrid
        >>> len(LocalGrid(3).get_node_ids())
        3
    """

    def __init__(
        self, nodes: int = 1, run_config: UserConfig | None = None, app: ClientApp = client_app
    ) -> None:
        allow_messages(_RUN_ID, _SERVER_ID)
        self._app = app
        self._run = Run.create_empty(_RUN_ID)
        self._waiting: dict[str, Message] = {}
        self._message_ids = map(str, itertools.count(1))
        config = {**(run_config or {}), "engine": "local"}
        self._contexts = {
            node: Context(
                _RUN_ID, node, {"partition-id": at, "num-partitions": nodes}, RecordDict(), config
            )
            for at, node in enumerate(range(_SERVER_ID + 1, _SERVER_ID + 1 + nodes))
        }

    @property
    def run(self) -> Run:
        return self._run

    def set_run(self, run: Run) -> None:
        self._run = run

    def create_message(
        self,
        content: RecordDict,
        message_type: str,
        dst_node_id: int,
        group_id: str,
        ttl: float | None = None,
    ) -> Message:
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)

    def get_node_ids(self) -> list[int]:
        return list(self._contexts)

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        pushed = {next(self._message_ids): message for message in messages}
        for message_id, message in pushed.items():
            set_message_id(message, message_id)
        self._waiting |= pushed
        return list(pushed)

    def pull_messages(self, message_ids: Iterable[str]) -> Iterator[Message]:
        for message_id in message_ids:
            message = self._waiting.pop(message_id)
            yield self._app(message, self._contexts[message.metadata.dst_node_id])

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> list[Message]:
        # Not lazy: Flower's own strategies go through the replies more than once.
        return list(self.pull_messages(self.push_messages(messages)))
