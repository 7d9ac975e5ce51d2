"""IDT's one round of messages: ask each source for its features, and check what comes back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from flwr.app import Message
from flwr.serverapp import Grid

from common.config.transfer import DomainSettings
from common.errors import InputError
from common.messages import pack, unpack
from common.transfer.feature_set import FeatureSet
from server.nodes import exchange, find_nodes


@dataclass(frozen=True)
class SourceRequest:
    """A request to the run's source of this `number`. Only a simulated node looks at `shard`."""

    number: int
    name: str
    shard: str | None = None


def collect_features(
    grid: Grid, requests: Sequence[SourceRequest], settings: DomainSettings
) -> Iterator[FeatureSet]:
    """Yield each source's features in turn. If there are fewer nodes than sources, they share."""
    nodes = find_nodes(grid) if requests else []
    messages = [
        Message(
            pack({}, {"settings": settings.given(), "source": ask.number, "shard": ask.shard}),
            nodes[place % len(nodes)],
            "train.features",
        )
        for place, ask in enumerate(requests)
    ]
    for request, reply in zip(requests, exchange(grid, messages), strict=True):
        name = f"the reply of {request.name}"
        features = FeatureSet.checked(*unpack(reply.content), name, settings.dim)
        if features.privacy.mechanism != settings.privacy:
            raise InputError(f"{name} is not of privacy={settings.privacy}, as was asked")
        yield features
