"""A deployed server among failing nodes, all in this process."""

import httpx
import numpy as np
import pytest
from flwr.app import Array, Error, Message

import coldframe
from common.errors import InputError, RunError
from common.messages import REFUSED, pack, unpack

EVERYONE_THRICE = {"rounds": 3, "uploads": 3}


def with_upload(change):
    def changed(reply):
        reply.content = pack(change(unpack(reply.content)[0]["upload"]), {})
        return reply

    return changed


def torn(reply):
    reply.content["arrays"]["upload"] = Array("<f4", (10**12,), "raw", b"123")
    return reply


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (with_upload(lambda upload: {"upload": upload * np.nan}), "malformed"),
        (with_upload(lambda upload: {"upload": upload * np.float32(1e30)}), "malformed"),
        (with_upload(lambda upload: {"upload": np.tile(upload, 1000)}), "malformed"),
        (with_upload(lambda upload: {"upload": upload.astype(np.int32)}), "malformed"),
        (with_upload(lambda upload: {"upload": upload, "more": upload}), "malformed"),
        (with_upload(lambda upload: {}), "malformed"),
        (torn, "malformed"),
        (lambda reply: None, "late"),
    ],
)
def test_a_bad_reply_is_dropped_and_counted(wire, spoil, fault):
    grid = wire()
    grid.to_server = lambda name, reply: spoil(reply) if len(grid.seen) == 1 else reply
    run = coldframe.load(grid.operate(**EVERYONE_THRICE))
    assert run.summary["faults"] == {"node-1": {fault: 1}}
    assert [record["uploads"] for record in run.summary["curve"]] == [30, 60, 60]
    assert all(np.isfinite(values).all() for values in run._release.parameters.values())
    assert f"node-1 {fault} in 1" in run.describe()


def test_a_node_that_dies_and_returns_misses_only_those_rounds(wire, monkeypatch):
    monkeypatch.setattr("server.gathering._GRACE_SECONDS", 0.3)
    grid = wire()

    def dying(name, reply):
        if len(grid.seen) == 1:
            grid.offline.add(name)
            return Message(Error(5, "unavailable"), reply_to=grid.seen[0][0])
        if len(grid.seen) == 3:
            grid.offline.clear()
        return reply

    grid.to_server = dying
    summary = coldframe.load(grid.operate(**EVERYONE_THRICE, timeout=600)).summary
    assert [record["uploads"] for record in summary["curve"]] == [30, 30, 60]
    assert summary["faults"] == {"node-1": {"absent": 2}}


def test_with_no_node_the_run_waits_and_spends_no_round(wire):
    grid = wire()
    grid.offline.update(grid.names)
    with pytest.raises(RunError, match="no node connected"):
        grid.operate(**EVERYONE_THRICE)
    grid.offline.clear()
    assert coldframe.load(grid.operate(resume=True)).summary["client_updates"] == 180


@pytest.mark.parametrize(("error", "seed"), [(KeyboardInterrupt(), None), (httpx.ReadError(""), 1)])
def test_a_restarted_server_skips_the_round_that_it_lost(wire, monkeypatch, error, seed):
    def failing(name, reply):
        if len(grid.seen) == 3:
            raise error
        return reply

    monkeypatch.setattr("coldframe.deployment.operating._RETRY_SECONDS", 0)
    grid = wire(allow="seed")
    grid.to_server = failing
    if isinstance(error, KeyboardInterrupt):
        with pytest.raises(KeyboardInterrupt):
            grid.operate(**EVERYONE_THRICE)
        with pytest.raises(InputError, match="--resume"):
            grid.operate(**EVERYONE_THRICE)
    resume = isinstance(error, KeyboardInterrupt)
    run = coldframe.load(grid.operate(**EVERYONE_THRICE, seed=seed, resume=resume))
    assert [record["uploads"] for record in run.summary["curve"]] == [60, 0, 60]
    ledger = coldframe.ledger(grid.folder / "node-1")
    assert ledger["uploads"].tolist() == [3] * 30
    assert ledger["epsilon_spent"].tolist() == [run.privacy.epsilon] * 30
    assert "every node in 1 of the rounds" in run.describe()


def set_policies(grid, text):
    for name in grid.names:
        (grid.folder / name / "policy.toml").write_text(text)


@pytest.mark.parametrize("offline", [set(), {"node-2"}])
def test_a_round_that_every_node_refused_costs_nothing(wire, offline):
    grid = wire()

    def refusing_from_round_two(name, reply):
        if len(grid.seen) == 2:
            set_policies(grid, "least_noise = 1000")
            grid.offline.update(offline)
        return reply

    grid.to_server = refusing_from_round_two
    for attempt in range(4):
        with pytest.raises(RunError, match="every node refused"):
            grid.operate(**EVERYONE_THRICE, resume=attempt > 0)
    set_policies(grid, "")
    grid.offline.clear()
    run = coldframe.load(grid.operate(resume=True))
    assert [record["uploads"] for record in run.summary["curve"]] == [60, 60, 60]
    assert (run.summary["rounds_lost"], run.summary["faults"]) == (0, {})
    assert coldframe.ledger(grid.folder / "node-1")["uploads"].tolist() == [3] * 30


def test_a_round_that_failed_after_its_charge_is_lost_and_the_run_goes_on(wire, monkeypatch):
    grid = wire()
    with monkeypatch.context() as patch:
        patch.setattr("client.cohort.Cohort.upload", lambda *_: 1 / 0)
        with pytest.raises(RunError, match="every node refused"):
            grid.operate(**EVERYONE_THRICE)
    summary = coldframe.load(grid.operate(resume=True)).summary
    assert [record["uploads"] for record in summary["curve"]] == [0, 60, 60]
    assert summary["faults"] == {name: {"failed": 1} for name in grid.names}
    assert coldframe.ledger(grid.folder / "node-1")["uploads"].tolist() == [3] * 30


def test_a_charged_round_that_passed_for_refused_does_not_block_the_run(wire):
    grid = wire()
    refusal = Error(REFUSED, "refused")
    grid.to_server = lambda name, reply: Message(refusal, reply_to=grid.seen[-1][0])
    with pytest.raises(RunError, match="cost nothing"):
        grid.operate(**EVERYONE_THRICE)
    grid.to_server = lambda name, reply: reply
    with pytest.raises(RunError, match="every node refused"):
        grid.operate(resume=True)
    summary = coldframe.load(grid.operate(resume=True)).summary
    assert [record["uploads"] for record in summary["curve"]] == [0, 60, 60]
    assert coldframe.ledger(grid.folder / "node-1")["uploads"].tolist() == [3] * 30


def test_users_left_out_by_dropout_count_as_missed(wire):
    run = coldframe.load(wire().operate(rounds=1, dropout=0.5))
    assert run.summary["client_updates"] < 60
    assert "users by dropout=0.5" in run.describe()
