"""Asking the nodes of someone's own Flower app how many users they declare."""

import time
import warnings
from contextlib import suppress
from dataclasses import dataclass, field

from flwr.app import Message, MessageType
from flwr.serverapp import Grid

from common.deployment import ENROL, Enrolment, Public
from common.errors import RunError
from common.messages import BAD_INPUT, pack, unpack

_POLL_SECONDS = 0.1
_REFUSAL = "it could not load its data, and its own log says why"
UNLOADED = (
    "a node could not load its data, which one user's rows may have caused, and epsilon does not "
    "cover that refusal"
)


@dataclass
class Enrolled:
    """The number of users on each node that takes part, and why each other node does not."""

    sizes: dict[int, int] = field(default_factory=dict)
    left_out: dict[int, str] = field(default_factory=dict)

    @property
    def unreleasable_because(self) -> tuple[str, ...]:
        return (UNLOADED,) if _REFUSAL in self.left_out.values() else ()


def enrol(grid: Grid, public: Public, min_nodes: int, timeout: float) -> Enrolled:
    """Ask each node as it connects, until `min_nodes` have, and in a simulation all."""
    enrolled, expected, deadline = Enrolled(), min_nodes, time.monotonic() + timeout
    asked: set[int] = set()
    while True:
        if new := sorted(set(grid.get_node_ids()) - asked):
            asked.update(new)
            queries = [Message(pack({}, {}), node, f"{MessageType.QUERY}.{ENROL}") for node in new]
            replies = grid.send_and_receive(queries, timeout=timeout)
            by_node = {reply.metadata.src_node_id: reply for reply in replies}
            for node in new:
                if isinstance(answer := _answer(by_node.get(node), public), str):
                    enrolled.left_out[node] = answer
                else:
                    enrolled.sizes[node], expected = answer.users, max(expected, answer.partitions)
        elif len(asked) >= expected or time.monotonic() > deadline:
            break
        else:
            time.sleep(_POLL_SECONDS)
    notes = [f"node {node} is left out: {why}" for node, why in enrolled.left_out.items()]
    if len(asked) < expected:
        notes.append(f"only {len(asked)} of {expected} nodes connected in {timeout:g} s")
    if len(enrolled.sizes) < min_nodes:
        count = f"{len(enrolled.sizes)} nodes enrolled, and min_nodes is {min_nodes}"
        raise RunError("; ".join([count, *notes[-5:]]))
    notes += [f"the run will not be releasable: {why}" for why in enrolled.unreleasable_because]
    for note in notes:
        warnings.warn(note, stacklevel=3)
    return enrolled


def _answer(reply: Message | None, public: Public) -> Enrolment | str:
    """Return a node's enrolment, or the reason that it has none."""
    if reply is None:
        return "it did not reply"
    if reply.has_error():
        failed = f"its app failed with Flower's error code {reply.error.code}"
        return _REFUSAL if reply.error.code == BAD_INPUT else failed
    with suppress(Exception):  # A node's bytes can break the parsing in any way.
        enrolment = Enrolment.model_validate(unpack(reply.content)[1])
        same = enrolment.public == public.digest()
        return enrolment if same else "it was given another catalogue or rating scale"
    return "its reply is malformed"
