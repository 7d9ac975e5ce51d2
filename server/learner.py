"""What turns a round's uploads into a better model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from common.arrays import Floats, Ints
from common.requests import Request, Shares


@dataclass(frozen=True)
class Heard:
    """A round's uploads, once noised. It is all that a learner knows of the users' data."""

    request: Request
    values: Floats
    """The mean whole upload, or the sampled uploads as [users, sample size]."""
    count: float
    """The public number of uploads: under central, the number expected."""
    users: Ints | None = None
    """Who sent each sampled upload."""


class Learner(ABC):
    state: dict[str, NDArray[Any]]
    """All that changes between rounds, for checkpoints. It includes the flat `parameters`."""

    @abstractmethod
    def learn(self, heard: Heard) -> None: ...

    def model(self) -> Floats:
        """The flat parameters to release."""
        return self.state["parameters"]

    def shares(self) -> Shares:
        return Shares()

    def emphasis(self) -> Floats | None:
        """A public weight for each item's gradient."""
        return None
