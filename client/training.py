"""A simulated node's answer to a training message."""

from contextlib import suppress
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path

import numpy as np
from flwr.app import ConfigRecord, Context, Message

from client.cohort import Cohort, NodeData
from client.hardware import compute_device
from common.arrays import Floats, Ints
from common.errors import DiskFullError, RunError
from common.messages import pack, unpack
from common.requests import Request
from common.shards import Shards


def answer(message: Message, context: Context) -> Message:
    arrays, header = unpack(message.content)
    request = Request.model_validate(header["request"])
    shards, node = Shards(Path(header["shards"])), int(context.node_config["partition-id"])
    data = _loaded(shards, header["session"]).of(node)
    check_cohort(request, arrays["users"], data)
    _claim_round(context, request.round)
    cohort = Cohort(data, request, arrays, compute_device(context))
    sent, tally = cohort.upload(request.plan.noise(request.round, node), may_sum_noise=True)
    with suppress(DiskFullError):  # A round is worth more than its diagnostics.
        shards.record(node, {"round": request.round, **asdict(tally)})
    return Message(pack({"upload": sent}, {}), reply_to=message)


def check_cohort(request: Request, users: Ints, data: NodeData) -> None:
    """The node, and not the server, holds each user to the plan's number of uploads."""
    scheduled = request.plan.scheduled(request.round)
    if not (np.all(np.diff(users) > 0) and _within(users, scheduled)):
        raise RunError(f"the plan does not let these users upload in round {request.round}")
    if not _within(users, data.histories.users):
        raise RunError("asked for a user who is not on this node")


def _within(users: Ints, ordered: Ints) -> bool:
    places = np.searchsorted(ordered, users)
    return bool(np.all(places < len(ordered)) and np.array_equal(ordered[places], users))


def _claim_round(context: Context, round_number: int) -> None:
    served = context.state.config_records.setdefault("served", ConfigRecord({"round": -1}))
    if round_number <= int(str(served["round"])):
        raise RunError(f"round {round_number} was already answered")
    served["round"] = round_number


class _Loaded:
    """One process may play several nodes, and reads a shard when it first plays that node."""

    def __init__(self, shards: Shards) -> None:
        self._shards = shards
        self._features: Floats = shards.features()
        self._nodes: dict[int, NodeData] = {}

    def of(self, node: int) -> NodeData:
        if node not in self._nodes:
            self._nodes[node] = NodeData(self._shards.histories(node), self._features)
        return self._nodes[node]


@lru_cache(maxsize=1)
def _loaded(shards: Shards, session: str) -> _Loaded:
    """`session` tells apart two runs that used the same folder."""
    return _Loaded(shards)
