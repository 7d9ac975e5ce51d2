"""What each kind of a source's release provides. Its heavy imports wait until it is made."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, ClassVar

from common.arrays import Floats
from common.config.transfer import DomainSettings
from common.privacy.statement import Statement

if TYPE_CHECKING:
    from common.data.tables import Ratings
    from common.privacy.noise import Noise

UNIT = "one source user's whole list of interactions"


class SourceRelease(ABC):
    """Turns a source's interactions into the features that it ships. Nothing here has a default."""

    name: ClassVar[str]
    """The value of `--privacy`, which is also the mechanism of the statement and of the ledger."""
    protects: ClassVar[bool]
    """Whether it has an epsilon, so that each release spends the budget of the source's users."""
    synthetic: ClassVar[bool]
    """Whether the features are drawn from a Gaussian. Otherwise they are of real interactions."""
    trains_base_model: ClassVar[bool]
    """Whether the source trains the model that `--model` names, with the trainer's settings."""
    caution: ClassVar[str | None]
    """What a deployed source's owner must allow by `name`, or None if nothing."""

    @abstractmethod
    def check(self, ratings: "Ratings", settings: DomainSettings, source: str) -> None:
        """Refuse, before any work, data from which this release cannot be made."""

    @abstractmethod
    def make(
        self, ratings: "Ratings", settings: DomainSettings, key: int, noise: "Noise | None"
    ) -> tuple[Floats, Statement]:
        """Return the features, of shape [rows, dim], and their privacy statement."""

    @abstractmethod
    def limits(self, settings: DomainSettings) -> dict[str, tuple[float, float]]:
        """Return each size that a request asks of a deployed source, with the most it accepts."""

    @abstractmethod
    def deployed_settings(self, asked: DomainSettings, default_delta: float) -> DomainSettings:
        """Return the settings that a deployed source uses for a request, which have no seed.

        Their JSON names the stored release, so a change here would make a source pay again.
        """
