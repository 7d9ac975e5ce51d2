"""What a randomiser provides. It works in units of the clip: no input is longer than 1."""

from abc import ABC, abstractmethod
from typing import ClassVar

from common.arrays import Floats
from common.errors import InputError
from common.privacy import accounting
from common.privacy.noise import Noise


class Mechanism(ABC):
    """A local randomiser. Define `randomise`, `variance`, and `pure_epsilon` or `epsilon`.

    Neighbouring inputs are any two vectors of norm at most 1. More noise must not raise epsilon.
    """

    norm: ClassVar[int] = 2
    """Inputs are clipped in this norm: 1 or 2."""

    @abstractmethod
    def randomise(self, vectors: Floats, noise_multiplier: float, noise: Noise) -> Floats:
        """Return an unbiased estimate of each row of [users, size], drawing only on `noise`."""

    @abstractmethod
    def variance(self, noise_multiplier: float, size: int) -> float:
        """The variance that `randomise` adds to one coordinate."""

    def pure_epsilon(self, noise_multiplier: float) -> float | None:
        """The epsilon of one upload at delta 0, if there is one."""
        return None

    def epsilon(self, noise_multiplier: float, uploads: int, delta: float) -> float:
        per_upload = self.pure_epsilon(noise_multiplier)
        if per_upload is None:
            raise InputError(f"{type(self).__name__} must define pure_epsilon or epsilon")
        return accounting.pure_epsilon(per_upload, uploads, delta)


class AdditiveMechanism(Mechanism):
    """Adds noise that ignores the input, so a simulation can draw many users' noise at once."""

    @abstractmethod
    def randomise_sum(
        self, total: Floats, users: int, noise_multiplier: float, noise: Noise
    ) -> Floats:
        """Distributed as the sum of `randomise` over that many users."""

    def randomise(self, vectors: Floats, noise_multiplier: float, noise: Noise) -> Floats:
        return self.randomise_sum(vectors, 1, noise_multiplier, noise)


class SignMechanism(Mechanism):
    """Can carry a sampled upload: a vector that is all zeros, or has one entry of +1 or -1."""

    @abstractmethod
    def evidence(self, reports: Floats, noise_multiplier: float) -> tuple[Floats, Floats]:
        """Log-likelihoods of +1 and of -1 at each entry, less that of all zeros."""

    @abstractmethod
    def sign_clarity(self, noise_multiplier: float, size: int) -> float:
        """Roughly, the Fisher information of a report about a rare sign, for planning."""
