"""The ServerApp of a deployment. It has the public inputs and the uploads, and no ratings."""

import itertools
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from flwr.app import ConfigRecord, Context, Message, MessageType
from flwr.serverapp import Grid, ServerApp

from common.config.model import ModelSettings
from common.deployment import Public
from common.errors import RunError
from common.messages import pack, unpack
from common.models.registry import build_model
from common.plugins import is_plugin
from common.privacy.safe_noise import SAFE_MECHANISMS, SafePlan
from common.privacy.statement import SEEDED, UNPROTECTED, Statement
from common.release import Release
from common.requests import what_trains
from common.runs import RunFolder
from common.text import labelled
from common.versions import versions
from server.deployed_planning import prepared
from server.divergence import require_sound
from server.gathering import Gatherer
from server.loop import Record, RoundLoop
from server.strategy import Hosting, MetaStrategy

_LARGEST_VALUE = 1e12  # Its square must be finite in 32 bits.

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    """The node config names the operator's folder, a prepared run, and each node's id."""
    config = {key: str(value) for key, value in context.node_config.items()}
    nodes = {key[5:]: int(value) for key, value in config.items() if key.startswith("node:")}
    run = RunFolder(Path(config["run"]))
    with run.locked():
        if not run.finished:
            _serve(grid, Path(config["folder"]), run, nodes, float(config["timeout"]))


class _Loop(RoundLoop):
    @property
    def _charged(self) -> bool:
        """Even with a seed, a node would draw fresh noise for a repeated round."""
        return self._strategy.plan.budget.guaranteed


@dataclass
class _Sender:
    """The round loop's way to the nodes. `places` is where each one's users are in the roster."""

    strategy: MetaStrategy
    gatherer: Gatherer
    places: Mapping[int, range]
    loop: RoundLoop

    def __call__(self, grid: Grid, messages: Iterable[Message]) -> Iterator[Message]:
        asked = {message.metadata.dst_node_id: message for message in messages}
        shapes = {node: self.strategy.expected_shape(node) for node in asked}
        if self.strategy.plan.budget.central:  # A node with nobody sampled is charged too.
            asked |= {node: self._empty(node) for node in self.places if node not in asked}
        for node, message in asked.items():
            place = self.places[node]
            message.content["roster"] = ConfigRecord({"first": place.start, "users": len(place)})

        def check(reply: Message) -> bool:
            return _is_upload(reply, shapes.get(reply.metadata.src_node_id))

        replies = self.gatherer.exchange(grid, asked.values(), check)
        return (reply for reply in replies if reply.metadata.src_node_id in shapes)

    def _empty(self, node: int) -> Message:
        request, arrays = self.strategy.request(len(self.loop.records))
        header = {**self.strategy.hosting.header, "request": request.model_dump()}
        content = pack({**arrays, "users": np.zeros(0, np.int64)}, header)
        return Message(content, node, MessageType.TRAIN)


def _is_upload(reply: Message, shape: tuple[int, ...] | None) -> bool:
    arrays, header = unpack(reply.content)
    upload = arrays.pop("upload")
    fits = upload.dtype == np.float32 and shape in (upload.shape, None)
    return fits and not (arrays or header) and bool(np.all(np.abs(upload) <= _LARGEST_VALUE))


def _serve(
    grid: Grid, folder: Path, run: RunFolder, ids: Mapping[str, int], timeout: float
) -> None:
    started, (settings, plan, stored) = time.monotonic(), prepared(run)
    if unknown := stored["nodes"].keys() - ids.keys():
        raise RunError(f"the SuperLink does not know {min(unknown)}: restart it after `admit`")
    nodes, sizes = {name: ids[name] for name in stored["nodes"]}, [*stored["nodes"].values()]
    public = Public.load(folder)
    catalogue, homes = public.seen_by(settings), np.repeat(np.arange(len(sizes)), sizes)
    hosting = Hosting([*nodes.values()], homes, {"run": stored["name"]})
    strategy = MetaStrategy(settings, plan, catalogue.features, hosting)
    loop, gatherer = _Loop(strategy, run.work), Gatherer(nodes, timeout, run.work / "faults")
    edges = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    places = dict(zip(hosting.nodes, itertools.starmap(range, edges), strict=True))

    def report(record: Record) -> None:
        line = f"round {record['round']}/{plan.rounds}: {record['uploads']:,} uploads"
        print(line, file=sys.stderr, flush=True)
        if record["round"] < plan.rounds:
            gatherer.await_nodes(grid)

    gatherer.await_nodes(grid)
    trained = loop.run(grid, report, _Sender(strategy, gatherer, places, loop))
    uploads = sum(record["uploads"] for record in loop.records)
    parameters, nobody = strategy.layout.views(trained), np.zeros(0, dtype=object)
    require_sound(build_model(settings), parameters, catalogue.features)
    model, statement = (
        ModelSettings(**settings.only(ModelSettings)),
        _statement(plan, public, settings),
    )
    with run.publishing() as draft:
        Release(model, parameters, catalogue, public.scale, nobody, statement).save(draft)
    summary = {
        "task": "train",
        "deployed": True,
        "method": Path(settings.method).name,
        "rounds": len(loop.records),
        "rounds_lost": sum(record.get("lost", False) for record in loop.records),
        "client_updates": uploads,
        "trained": what_trains(plan, build_model(settings), strategy.learner.shares()),
        "bytes_per_upload": 4 * strategy.sent_size,
        "faults": gatherer.faults,
        "curve": loop.records,
        "metrics": {},
        "privacy": statement.model_dump(),
        "plan": plan.model_dump(),
        "data": {"users": plan.users, "items": len(catalogue), "nodes": len(nodes)},
        "settings": run.settings(),
        "versions": versions(),
        "seconds": time.monotonic() - started,
    }
    run.finish(summary)


def _statement(plan: SafePlan, public: Public, model: ModelSettings) -> Statement:
    """Nodes never seed their noise, so a seed matters only where the aggregator adds it."""
    budget = plan.budget
    reasons = {UNPROTECTED: not budget.guaranteed, SEEDED: budget.central and plan.seed is not None}
    because = [reason for reason, holds in reasons.items() if holds]
    statement = plan.statement((*because, *public.unreleasable_because(model)))
    statement = statement.model_copy(update={"item_columns": public.columns})
    if statement.epsilon is None:
        return statement
    trusted = "the owner of the user's node, which holds their data and adds the noise"
    if budget.central:
        trusted = f"the owners of the nodes, and {statement.trusted}"
    if budget.privacy not in SAFE_MECHANISMS and not is_plugin(budget.privacy):
        trusted += (
            f"; and exact arithmetic: {budget.privacy} is sampled in ordinary floats that depend "
            "on the input, so its epsilon holds only on paper"
        )
    return statement.model_copy(update={"trusted": trusted})


def describe(summary: Mapping[str, Any]) -> str:
    data, lost = summary["data"], summary["rounds_lost"]
    missed = [
        f"{name} {fault} in {count}"
        for name, counts in summary["faults"].items()
        for fault, count in counts.items()
    ]
    missed += [f"every node in {lost}"] if lost else []
    if dropout := summary["settings"].get("dropout"):
        missed.append(f"users by dropout={dropout:g} in all")
    facts = {
        "Deployed": f"{data['users']:,} users on {data['nodes']} nodes, {data['items']:,} items",
        "Training": f"{summary['rounds']} rounds{f' ({lost} lost to a restart)' if lost else ''}, "
        f"{summary['client_updates']:,} uploads of {summary['bytes_per_upload']:,} bytes",
        "Trained": summary["trained"],
        "Missed": f"{', '.join(missed)} of the rounds" if missed else "nothing",
        "Scores": "none leave a node: its owner can run `coldframe evaluate` there",
    }
    return labelled(facts | Statement(**summary["privacy"]).facts())
