"""A mechanism, its noise and how often it runs: all that epsilon depends on."""

import math
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field

from common.config.privacy import DEFAULT_EPSILON, UNPROTECTED, BudgetSettings
from common.plugins import is_plugin
from common.privacy.accounting import GaussianSteps, calibrate, central_epsilon
from common.privacy.mechanisms import local_mechanism
from common.privacy.mechanisms.base import Mechanism
from common.privacy.statement import Statement

PAPER_NOISE_STRENGTH = 0.1


class Budget(BaseModel):
    """`steps` is one user's most uploads under a local mechanism, and the rounds under central."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    privacy: str
    noise_multiplier: float = Field(ge=0)
    steps: int = Field(ge=1)
    delta: float = Field(gt=0, lt=1)
    sample_rate: float = Field(1.0, gt=0, le=1)

    @classmethod
    def of(
        cls, settings: BudgetSettings, steps: int, delta: float, sample_rate: float = 1
    ) -> "Budget":
        """Take the noise that the settings give, or else the least that meets their epsilon."""

        def at(noise: float) -> Budget:
            return cls(
                privacy=settings.privacy,
                noise_multiplier=noise,
                steps=steps,
                delta=delta,
                sample_rate=sample_rate,
            )

        if settings.noise_multiplier is not None:
            return at(settings.noise_multiplier)
        if not settings.private:
            return at(PAPER_NOISE_STRENGTH if settings.privacy == "paper" else 0.0)
        target = settings.epsilon or DEFAULT_EPSILON
        return at(calibrate(lambda noise: at(noise).epsilon() or 0.0, target))

    @property
    def mechanism(self) -> Mechanism | None:
        return local_mechanism(self.privacy)

    @property
    def central(self) -> bool:
        return self.privacy == "central"

    @property
    def norm(self) -> int:
        return self.mechanism.norm if self.mechanism else 2

    @property
    def guaranteed(self) -> bool:
        return self.privacy not in UNPROTECTED and self.noise_multiplier > 0

    def epsilon(self) -> float | None:
        """One user's total, or None for no guarantee."""
        if not self.guaranteed:
            return None
        if self.mechanism:
            return self.mechanism.epsilon(self.noise_multiplier, self.steps, self.delta)
        event = GaussianSteps(self.noise_multiplier, self.steps, self.sample_rate)
        return central_epsilon([event], self.delta)

    def one_upload(self) -> Self:
        """The budget of a single upload that is known to have been made."""
        return self.model_copy(update={"steps": 1, "sample_rate": 1.0})

    def noise_variance(self, uploads: int, size: int) -> float:
        """Of one coordinate of the sum of a round's uploads, in units of the clip."""
        if not self.guaranteed:
            return 0.0
        if self.mechanism:
            return uploads * self.mechanism.variance(self.noise_multiplier, size)
        return self.noise_multiplier**2

    def statement(self, **facts: Any) -> Statement:
        name, epsilon = Path(self.privacy).name, self.epsilon()
        if epsilon is None or not math.isfinite(epsilon):
            return Statement(mechanism=name, noise_multiplier=self.noise_multiplier, **facts)
        pure = self.mechanism.pure_epsilon(self.noise_multiplier) if self.mechanism else None
        return Statement(
            mechanism=name,
            epsilon=epsilon,
            delta=self.delta,
            trust="central" if self.central else "local",
            neighbours="one rostered user's data, or none of it"
            if self.central
            else "any two data sets that one user could hold",
            trusted="the aggregator, which sees clipped uploads and who was sampled"
            if self.central
            else "nobody: noise is added on the device",
            epsilon_per_upload=self.one_upload().epsilon(),
            uploads_per_user=self.steps,
            pure_epsilon=None if pure is None else self.steps * pure,
            noise_multiplier=self.noise_multiplier,
            declared_by_plugin=is_plugin(self.privacy),
            **facts,
        )
