"""Finding a grid's nodes and exchanging messages with them."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from flwr.app import Message, MessageType
from flwr.serverapp import Grid

from common.errors import InputError, RunError
from common.messages import BAD_INPUT, pack, unpack


@dataclass(frozen=True)
class Node:
    """A node's answer to the query of who it is."""

    id: int
    partition: int
    partitions: int
    gpu_share: float
    cuda: bool


def find_nodes(grid: Grid, timeout: float = 300) -> list[int]:
    """Wait for all nodes to register, and return their ids in partition order."""
    return [node.id for node in identify_nodes(grid, timeout)]


def identify_nodes(grid: Grid, timeout: float = 300) -> list[Node]:
    """Ask each node who it is as it registers: ids are random, and only nodes know the count."""
    nodes: dict[int, Node] = {}
    deadline = time.monotonic() + timeout
    while True:
        new = [node for node in grid.get_node_ids() if node not in nodes]
        replies = exchange(grid, [Message(pack({}, {}), node, MessageType.QUERY) for node in new])
        for node, reply in zip(new, replies, strict=True):
            nodes[node] = Node(node, **unpack(reply.content)[1])
        expected = max((node.partitions for node in nodes.values()), default=1)
        if len(nodes) >= expected:
            break
        if new:
            deadline = time.monotonic() + timeout
        elif time.monotonic() > deadline:
            raise RunError(f"only {len(nodes)} of {expected} nodes registered in {timeout:g} s")
        time.sleep(0.05)
    ordered = sorted(nodes.values(), key=lambda node: node.partition)
    if (partitions := [node.partition for node in ordered]) != list(range(expected)):
        raise RunError(f"expected each partition-id below {expected} once, but got {partitions}")
    return ordered


def exchange(grid: Grid, messages: Iterable[Message]) -> Iterator[Message]:
    """Send the messages and yield their replies in the same order, each as soon as it is there.

    An error reply raises RunError, or InputError if that is what the node raised.
    """
    outgoing = list(messages)
    nodes = [message.metadata.dst_node_id for message in outgoing]
    ids = list(grid.push_messages(outgoing)) if outgoing else []
    if len(ids) != len(nodes) or not all(ids):
        raise RunError("Flower refused a message: a node has left, or the run was stopped")
    return (_await_reply(grid, *sent) for sent in zip(ids, nodes, strict=True))


def _await_reply(grid: Grid, message_id: str, node: int) -> Message:
    started = time.monotonic()
    while not (replies := list(grid.pull_messages([message_id]))):
        # Waits grow with the time gone by, so that polling adds at most a tenth to it.
        time.sleep(min(max((time.monotonic() - started) / 10, 0.002), 0.5))
    (reply,) = replies
    if not reply.has_error():
        return reply
    if reply.error.code == BAD_INPUT:
        raise InputError(reply.error.reason)
    raise RunError(f"node {node} failed: {reply.error.reason}")
