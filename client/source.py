"""A source domain's node: it trains alone, and replies with features and their statement."""

from pathlib import Path
from typing import Any

from flwr.app import Context, Message

from client.hardware import uses_cuda
from common.config.transfer import DomainSettings
from common.data.tables import Ratings
from common.messages import pack, unpack
from common.transfer.release import release
from common.transfer.stored import StoredDomain


def answer(message: Message, context: Context) -> Message:
    _, request = unpack(message.content)
    device = "cuda" if uses_cuda(context) else "cpu"
    settings = DomainSettings.build(request["settings"] | {"device": device})
    features = release(_own_data(request, context), settings, key=request["source"])
    return Message(pack(*features.parts()), reply_to=message)


def _own_data(request: dict[str, Any], context: Context) -> Ratings:
    return StoredDomain.load(Path(request["shard"])).ratings
