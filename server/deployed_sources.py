"""A deployed target's request for features. A source resends its release, so asking is free."""

from collections.abc import Mapping
from pathlib import Path

from flwr.app import Message
from flwr.serverapp import Grid

from common.config.transfer import DomainSettings
from common.errors import RunError
from common.messages import pack, unpack
from common.transfer.feature_set import FeatureSet
from server.gathering import Gatherer

_ATTEMPTS = 3


def gather_features(
    grid: Grid, nodes: Mapping[str, int], settings: DomainSettings, inbox: Path, timeout: float
) -> None:
    """Store NAME.features in `inbox` for each source that answers."""
    paths = {node: inbox / f"{name}.features" for name, node in nodes.items()}

    def store(reply: Message) -> bool:
        features = FeatureSet.checked(*unpack(reply.content), "a reply", settings.dim)
        asked = (settings.privacy, settings.rows)
        if fits := (features.privacy.mechanism, len(features.vectors)) == asked:
            features.save(paths[reply.metadata.src_node_id])
        return fits

    gatherer = Gatherer(nodes, timeout, inbox / "faults.json", store)
    for _ in range(_ATTEMPTS):
        if missing := [node for node, path in paths.items() if not path.exists()]:
            gatherer.await_nodes(grid)
            header = {"settings": settings.given()}
            messages = [Message(pack({}, header), node, "train.features") for node in missing]
            list(gatherer.exchange(grid, messages))
    if not any(path.exists() for path in paths.values()):
        raise RunError("no source sent features: continue with --resume")
