"""A simulated source: its interactions are a file in the run's folder, good for one release."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from client.source import ReleaseRequest, SourceHost
from common.config.transfer import DomainSettings
from common.data.tables import Ratings
from common.errors import InputError
from common.transfer.stored import StoredDomain


class SimulatedSource(SourceHost):
    """Reads the shard that the message names, and deletes it once it has released."""

    def authorise(self, header: Mapping[str, Any], asked: DomainSettings) -> ReleaseRequest:
        self._shard = Path(header["shard"])
        return ReleaseRequest(asked, self._shard.with_suffix(".features"), key=header["source"])

    @contextmanager
    def charging(self, request: ReleaseRequest) -> Iterator[Ratings]:
        if not self._shard.exists():
            raise InputError(
                f"source {request.key} has made its one release, which is no longer in the "
                "run's folder: a second would spend its users' budget again"
            )
        yield StoredDomain.load(self._shard).ratings

    def released(self, request: ReleaseRequest) -> None:
        self._shard.unlink(missing_ok=True)  # With its data gone, the source cannot release again.
