import numpy as np
import pytest
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp.strategy import FedAvg

import client.app
from common.messages import pack, unpack
from server.nodes import exchange, find_nodes
from simulations.engines.local import LocalGrid


def test_replies_are_computed_one_at_a_time_by_nodes_that_keep_their_state():
    app, calls = ClientApp(), []

    @app.train()
    def count(message, context):
        calls.append(dict(context.node_config))
        state = context.state.setdefault("own", ConfigRecord({"visits": 0}))
        state["visits"] += 1
        return Message(pack({}, dict(state)), reply_to=message)

    grid = LocalGrid(2, app=app)
    first, second = grid.get_node_ids()
    replies = exchange(grid, [Message(pack({}, {}), to, "train") for to in (second, first, second)])
    assert next(replies).metadata.src_node_id == second
    assert calls == [{"partition-id": 1, "num-partitions": 2}]
    assert [unpack(reply.content)[1]["visits"] for reply in replies] == [1, 2]


def test_an_exception_in_a_node_arrives_with_its_own_traceback(monkeypatch):
    def broken(context):
        return 1 / 0

    monkeypatch.setattr(client.app, "gpu_share", broken)
    with pytest.raises(ZeroDivisionError) as caught:
        find_nodes(LocalGrid())
    assert caught.traceback[-1].name == "broken"


def test_flowers_own_strategy_runs_on_the_grid():
    app = ClientApp()

    @app.train()
    def shift(message, context):
        (weights,) = message.content["arrays"].to_numpy_ndarrays()
        moved = ArrayRecord([weights + context.node_config["partition-id"]])
        content = RecordDict({"arrays": moved, "metrics": MetricRecord({"num-examples": 1})})
        return Message(content, reply_to=message)

    result = FedAvg(fraction_evaluate=0).start(LocalGrid(3, app=app), ArrayRecord([np.zeros(1)]), 2)
    assert result.arrays.to_numpy_ndarrays()[0] == pytest.approx([2])
