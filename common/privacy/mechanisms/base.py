"""What a randomiser provides. It works in units of the clip: no input is longer than 1."""

from abc import ABC, abstractmethod
from typing import ClassVar

from common.arrays import Floats
from common.errors import InputError
from common.privacy.accounting import Declared, Event, PureSteps
from common.privacy.noise import Noise


class Mechanism(ABC):
    """A local randomiser. Define `randomise`, `variance`, and `pure_epsilon` or `epsilon`.

    Neighbouring inputs are any two vectors of norm at most 1. More noise must not raise epsilon.
    """

    norm: ClassVar[int] = 2
    """Inputs are clipped in this norm: 1 or 2."""
    has_safe_sampler: ClassVar[bool] = False
    """Whether its guarantee survives a real computer's rounding, given a safe source of noise."""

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
        """The epsilon of one user's `uploads` together."""
        return self._pure_steps(noise_multiplier, uploads).epsilon(delta)

    def event(self, noise_multiplier: float, uploads: int, delta: float) -> Event:
        """Describe the uploads to the accountant, which takes `epsilon` on trust."""
        pure = self.pure_epsilon(noise_multiplier)
        total = self.epsilon(noise_multiplier, uploads, delta)
        return Declared(total, None if pure is None else uploads * pure)

    def _pure_steps(self, noise_multiplier: float, uploads: int) -> PureSteps:
        per_upload = self.pure_epsilon(noise_multiplier)
        if per_upload is None:
            raise InputError(f"{type(self).__name__} must define pure_epsilon or epsilon")
        return PureSteps(per_upload, uploads)


class ProvedMechanism(Mechanism):
    """A built-in randomiser, whose privacy loss the accountant knows and can compose exactly."""

    def event(self, noise_multiplier: float, uploads: int, delta: float) -> Event:
        return self._pure_steps(noise_multiplier, uploads)

    def epsilon(self, noise_multiplier: float, uploads: int, delta: float) -> float:
        return self.event(noise_multiplier, uploads, delta).epsilon(delta)


class AdditiveMechanism(ProvedMechanism):
    """Adds noise that ignores the input, so a simulation can draw many users' noise at once."""

    @abstractmethod
    def randomise_sum(
        self, total: Floats, users: int, noise_multiplier: float, noise: Noise
    ) -> Floats:
        """Distributed as the sum of `randomise` over that many users."""

    def randomise(self, vectors: Floats, noise_multiplier: float, noise: Noise) -> Floats:
        return self.randomise_sum(vectors, 1, noise_multiplier, noise)


class SignMechanism(ProvedMechanism):
    """Can carry a sampled upload: a vector that is all zeros, or has one entry of +1 or -1."""

    carries_whole: ClassVar[bool] = True
    """Whether it can carry a whole upload too."""

    @abstractmethod
    def evidence(self, reports: Floats, noise_multiplier: float) -> tuple[Floats, Floats]:
        """Log-likelihoods of +1 and of -1 at each entry, less that of all zeros."""

    @abstractmethod
    def sign_clarity(self, noise_multiplier: float, size: int) -> float:
        """Roughly, the Fisher information of a report about a rare sign, for planning."""
