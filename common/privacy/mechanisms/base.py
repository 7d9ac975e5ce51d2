"""What a randomiser provides. It works in units of the clip: no input is longer than 1."""

from abc import ABC, abstractmethod
from typing import ClassVar

from common.arrays import Floats
from common.errors import InputError
from common.privacy.accounting import Declared, Event, PureSteps
from common.privacy.noise import Noise


class Mechanism(ABC):
    """The base class of your own local randomiser. Give the subclass, or its file, as `privacy`.

    Define `randomise`, `variance`, and `pure_epsilon` or `epsilon`. Neighbouring inputs are any
    two vectors of norm at most 1. More noise must not raise epsilon. Coldframe takes your epsilon
    on trust, and says so in the statement; `audit` tests it.

    Attributes:
        norm: The norm in which inputs are clipped: 1, or by default 2.

    Example:
        >>> class MyLaplace(coldframe.Mechanism):
        ...     norm = 1
        ...     def randomise(self, vectors, noise_multiplier, noise):
        ...         return noise.laplace(vectors, noise_multiplier)
        ...     def variance(self, noise_multiplier, size):
        ...         return 2 * noise_multiplier**2
        ...     def pure_epsilon(self, noise_multiplier):
        ...         return 2 / noise_multiplier
        >>> coldframe.epsilon(MyLaplace, noise_multiplier=0.5)["pure_epsilon"]
        4.0
    """

    norm: ClassVar[int] = 2
    has_safe_sampler: ClassVar[bool] = False
    """Whether its guarantee survives a real computer's rounding, given a safe source of noise."""

    @abstractmethod
    def randomise(self, vectors: Floats, noise_multiplier: float, noise: Noise) -> Floats:
        """Randomise each user's clipped update.

        Args:
            vectors: One update for each user, [users, size], of norm at most 1.
            noise_multiplier: How much noise to add.
            noise: The only source of randomness to draw on. It has `laplace(values, scale)`,
                `gaussian(values, sigma)`, `uniform(count)` and `integers(high, count)`.

        Returns:
            An unbiased estimate of each row.
        """

    @abstractmethod
    def variance(self, noise_multiplier: float, size: int) -> float:
        """Return the variance that `randomise` adds to one coordinate of a vector of `size`."""

    def pure_epsilon(self, noise_multiplier: float) -> float | None:
        """Return the epsilon of one upload at delta 0, or None if there is none."""
        return None

    def epsilon(self, noise_multiplier: float, uploads: int, delta: float) -> float:
        """Return the epsilon of one user's `uploads` together. The default composes pure ones."""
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
        """Add the noise of that many users at once, distributed as the sum of their `randomise`."""

    def randomise(self, vectors: Floats, noise_multiplier: float, noise: Noise) -> Floats:
        return self.randomise_sum(vectors, 1, noise_multiplier, noise)


class SignMechanism(ProvedMechanism):
    """Can carry a sampled upload: a vector that is all zeros, or has one entry of +1 or -1."""

    carries_whole: ClassVar[bool] = True
    """Whether it can carry a whole upload too."""

    @abstractmethod
    def evidence(self, reports: Floats, noise_multiplier: float) -> tuple[Floats, Floats]:
        """Return the log-likelihoods of +1 and of -1 at each entry, less that of all zeros."""

    @abstractmethod
    def sign_information(self, noise_multiplier: float, size: int) -> float:
        """Estimate the Fisher information of a report about a rare sign, for planning."""
