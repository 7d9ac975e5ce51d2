import pytest
from flwr.app import Message

import client.app
from common.errors import InputError, RunError
from common.messages import pack
from server.nodes import exchange, find_nodes
from simulations.engines.local import LocalGrid


class SlowGrid(LocalGrid):
    """Nodes register one at a time, the last first, and every other pull finds nothing."""

    looks = pulls = 0

    def get_node_ids(self):
        self.looks += 1
        return super().get_node_ids()[::-1][: self.looks - 1]

    def pull_messages(self, message_ids):
        self.pulls += 1
        return [] if self.pulls % 2 else super().pull_messages(message_ids)


def test_nodes_are_awaited_and_put_in_partition_order():
    assert find_nodes(SlowGrid(4)) == LocalGrid(4).get_node_ids()


def test_a_node_that_never_registers_is_reported():
    grid = LocalGrid(3)
    grid.get_node_ids = lambda: [2, 3]
    with pytest.raises(RunError, match="only 2 of 3 nodes"):
        find_nodes(grid, timeout=0.1)


def test_two_nodes_with_one_partition_are_refused():
    grid = LocalGrid(2)
    grid._contexts[3].node_config["partition-id"] = 0
    with pytest.raises(RunError, match=r"\[0, 0\]"):
        find_nodes(grid)


@pytest.mark.parametrize(
    ("raised", "expected", "text"),
    [
        (InputError("line 3 is odd"), InputError, "^line 3 is odd$"),
        (KeyError("bias"), RunError, "^node 2 failed: KeyError: 'bias'$"),
    ],
)
def test_a_remote_failure_keeps_its_kind_and_cause(monkeypatch, raised, expected, text):
    def fail(context):
        raise raised

    monkeypatch.setattr(client.app, "gpu_share", fail)
    grid = LocalGrid(1)
    grid._contexts[2].run_config["engine"] = "ray"
    with pytest.raises(expected, match=text):
        list(exchange(grid, [Message(pack({}, {}), 2, "query")]))
