"""A source domain's node: it trains alone, and replies with features and their statement."""

from pathlib import Path

from flwr.app import Context, Message

from client.hardware import uses_cuda
from common.config.transfer import DomainSettings
from common.errors import InputError
from common.messages import pack, unpack
from common.transfer.feature_set import FeatureSet
from common.transfer.release import release
from common.transfer.stored import StoredDomain


def answer(message: Message, context: Context) -> Message:
    """The release is stored before it is sent, so a lost reply is resent and not drawn again."""
    _, request = unpack(message.content)
    shard = Path(request["shard"])
    if not (stored := shard.with_suffix(".features")).exists():
        if not shard.exists():
            raise InputError(
                f"source {request['source']} has made its one release, which is no longer in the "
                "run's folder: a second would spend its users' budget again"
            )
        device = "cuda" if uses_cuda(context) else "cpu"
        settings = DomainSettings.build(request["settings"] | {"device": device})
        release(StoredDomain.load(shard).ratings, settings, key=request["source"]).save(stored)
    shard.unlink(missing_ok=True)  # With its data gone, the source cannot release again.
    return Message(pack(*FeatureSet.load(stored).parts()), reply_to=message)
