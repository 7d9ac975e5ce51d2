"""From noise to epsilon and back. Every answer is an upper bound; infinity means no guarantee.

The accounting libraries are slow to import, so each function imports what it needs.
"""

import logging
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Any

from common.errors import InputError

# Past this epsilon for one upload, composition gains nothing and its arithmetic overflows.
_PURE_ONLY = 20.0


@dataclass(frozen=True)
class GaussianSteps:
    """Noised sums of unit sensitivity, each over a Poisson sample of the users."""

    noise_multiplier: float
    steps: int
    sample_rate: float = 1.0


def default_delta(users: int) -> float:
    return min(1e-5, 0.1 / users)


def pure_epsilon(epsilon_per_upload: float, uploads: int, delta: float) -> float:
    """Optimal composition of any mechanism with a pure epsilon."""
    if epsilon_per_upload > _PURE_ONLY:
        return uploads * epsilon_per_upload
    from dp_accounting.pld import common, privacy_loss_distribution

    # The loss takes only the values +epsilon and -epsilon, so this grid is exact.
    loss = privacy_loss_distribution.from_privacy_parameters(
        common.DifferentialPrivacyParameters(epsilon_per_upload, 0), epsilon_per_upload
    )
    composed = composed_epsilon(loss.self_compose(uploads), uploads, delta)
    return min(composed, uploads * epsilon_per_upload)


@lru_cache(maxsize=1024)
def laplace_epsilon(per_upload: float, uploads: int, delta: float) -> float:
    """Composed Laplace uploads, each with an L1 sensitivity of `per_upload` noise scales."""
    if per_upload > _PURE_ONLY:
        return uploads * per_upload
    from dp_accounting.pld import privacy_loss_distribution

    loss = privacy_loss_distribution.from_laplace_mechanism(
        1 / per_upload, value_discretization_interval=per_upload / 256
    )
    composed = composed_epsilon(loss.self_compose(uploads), uploads, delta)
    return min(composed, uploads * per_upload)


def central_epsilon(events: Sequence[GaussianSteps], delta: float) -> float:
    """The composition of Gaussian sums, when one user's data is replaced by none."""
    if any(event.noise_multiplier == 0 for event in events):
        return math.inf
    if any(event.sample_rate < 1 for event in events):
        return _subsampled_epsilon(tuple(events), delta)
    from dp_accounting import get_epsilon_gaussian

    # Without sampling, Gaussians compose to one Gaussian, whose epsilon has a closed form.
    precision = sum(event.steps / event.noise_multiplier**2 for event in events)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return float(get_epsilon_gaussian(precision**-0.5, delta))


@lru_cache(maxsize=1024)
def _subsampled_epsilon(events: tuple[GaussianSteps, ...], delta: float) -> float:
    """The privacy loss distribution's bound, on a grid sized by Opacus's looser Renyi bound."""
    from dp_accounting.pld import privacy_loss_distribution

    renyi = _renyi_accountant()
    renyi.history = [(event.noise_multiplier, event.sample_rate, event.steps) for event in events]
    with warnings.catch_warnings(action="ignore"):  # about the range of orders
        loose = float(renyi.get_epsilon(delta, alphas=[1.1, 1.5, 2, 3, 5, 8, 16, 32, 128, 1024]))
    if loose <= 0 or min(event.noise_multiplier for event in events) < 0.05:
        return max(loose, 0.0)  # the loss distribution is too narrow or too wide to hold
    steps = sum(event.steps for event in events)
    losses = (
        privacy_loss_distribution.from_gaussian_mechanism(
            event.noise_multiplier,
            sampling_prob=event.sample_rate,
            value_discretization_interval=loose / (100 * math.sqrt(max(steps, 100))),
        ).self_compose(event.steps)
        for event in events
    )
    composed = reduce(lambda first, second: first.compose(second), losses)
    return min(loose, composed_epsilon(composed, steps, delta))


def _renyi_accountant() -> Any:
    """Importing Opacus configures the root logger, unless that has a handler at the time."""
    logging.root.addHandler(placeholder := logging.NullHandler())
    try:
        from opacus.accountants import RDPAccountant
    finally:
        logging.root.removeHandler(placeholder)
    return RDPAccountant()


def composed_epsilon(loss: Any, steps: int, delta: float) -> float:
    """Composing by FFT can lose about 1e-15 of mass a step, which is taken out of delta."""
    left = delta - steps * 1e-15
    return float(loss.get_epsilon_for_delta(left)) if left > 0 else math.inf


def calibrate(epsilon_of_noise: Callable[[float], float], epsilon: float) -> float:
    """The least noise multiplier, rounded up, whose epsilon is at most `epsilon`."""
    too_little, enough = 0.5, 1.0
    while epsilon_of_noise(enough) > epsilon:
        too_little, enough = enough, 4 * enough
        if enough > 1e9:
            raise InputError(f"option epsilon={epsilon}: no amount of noise reaches it")
    while epsilon_of_noise(too_little) <= epsilon and too_little > 1e-9:
        too_little, enough = too_little / 4, too_little
    while enough / too_little > 1.0002:
        middle = math.sqrt(too_little * enough)
        if epsilon_of_noise(middle) <= epsilon:
            enough = middle
        else:
            too_little = middle
    return enough
