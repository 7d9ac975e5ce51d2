"""A source domain's answer to a request for features, wherever its node runs."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flwr.app import Context, Message

from client.hardware import uses_cuda
from common.config.transfer import DomainSettings
from common.data.tables import Ratings
from common.messages import pack, unpack
from common.privacy.noise import Noise
from common.transfer.feature_set import FeatureSet
from common.transfer.release import release


@dataclass(frozen=True)
class ReleaseRequest:
    """A request that a source has accepted. `key` and `noise` are as `release` takes them."""

    settings: DomainSettings
    stored: Path
    """Where the release is kept. A request whose release exists costs nothing."""
    key: int = 0
    noise: Noise | None = None


class SourceHost(ABC):
    """The place where a source runs. It holds the interactions, and says what they may spend."""

    def __init__(self, context: Context) -> None:
        self.context = context

    @abstractmethod
    def authorise(self, header: Mapping[str, Any], asked: DomainSettings) -> ReleaseRequest:
        """Check a message by public facts alone, and return the request as it will be met."""

    @abstractmethod
    def charging(self, request: ReleaseRequest) -> AbstractContextManager[Ratings]:
        """Yield the interactions for a new release and charge it to their users, or refuse it."""

    def released(self, request: ReleaseRequest) -> None:  # noqa: B027
        """Clean up, once the release is safely stored."""


def answer(message: Message, host: SourceHost) -> Message:
    """Reply with the source's features and their statement.

    The release is stored before it is sent, so a lost reply is resent and not drawn again.
    """
    _, header = unpack(message.content)
    device = "cuda" if uses_cuda(host.context) else "cpu"
    request = host.authorise(header, DomainSettings.build(header["settings"] | {"device": device}))
    if not request.stored.exists():
        with host.charging(request) as ratings:
            features = release(ratings, request.settings, key=request.key, noise=request.noise)
        features.save(request.stored)
    host.released(request)
    return Message(pack(*FeatureSet.load(request.stored).parts()), reply_to=message)
