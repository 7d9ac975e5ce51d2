"""PrivUnitG (Asi, Feldman and Talwar, 2022)."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from common.arrays import Floats
from common.privacy.mechanisms.base import ProvedMechanism
from common.privacy.noise import Noise


@dataclass(frozen=True)
class Cap:
    """The report falls, with `chance`, in a half-space of Gaussian mass exp(`log_mass`)."""

    chance: float
    log_mass: float
    mean: float
    """The report's mean along the input."""


@lru_cache(maxsize=256)
def best_cap(epsilon: float) -> Cap:
    """Split epsilon between the chance's odds and the mass's, for the least variance."""
    # SciPy is slow to import, and every check of the settings imports this module.
    from scipy.optimize import minimize_scalar
    from scipy.special import expit, log_expit, ndtri_exp

    def cap(log_odds: float) -> Cap:
        log_mass = float(log_expit(log_odds - epsilon))
        log_density = -(float(ndtri_exp(log_mass)) ** 2 + math.log(2 * math.pi)) / 2
        chance = float(expit(log_odds))
        return Cap(
            chance, log_mass, -chance * math.exp(log_density - log_mass) * math.expm1(-epsilon)
        )

    bounds = (0, min(epsilon, 15.0))
    return cap(minimize_scalar(lambda odds: -cap(odds).mean, bounds=bounds, method="bounded").x)


class PrivUnit(ProvedMechanism):
    """It has no noise scale, so the noise multiplier stands for 2 / epsilon, as with Laplace."""

    def pure_epsilon(self, noise_multiplier: float) -> float:
        return 2 / noise_multiplier

    def variance(self, noise_multiplier: float, size: int) -> float:
        return best_cap(self.pure_epsilon(noise_multiplier)).mean ** -2

    def randomise(self, vectors: Floats, noise_multiplier: float, noise: Noise) -> Floats:
        from scipy.special import ndtri_exp

        cap, users = best_cap(self.pure_epsilon(noise_multiplier)), len(vectors)
        directions = _rounded_to_sphere(vectors, noise)
        log_uniform = np.log1p(-noise.uniform(users))
        inside = -ndtri_exp(cap.log_mass + log_uniform)
        outside = ndtri_exp(math.log(-math.expm1(cap.log_mass)) + log_uniform)
        along = np.where(noise.uniform(users) < cap.chance, inside, outside)
        reports = noise.gaussian(np.zeros_like(vectors), 1.0)
        shift = (along - np.vecdot(reports, directions)).astype(vectors.dtype)
        estimates: Floats = (reports + shift[:, None] * directions) / cap.mean
        return estimates


def _rounded_to_sphere(vectors: Floats, noise: Noise) -> Floats:
    """A unit vector whose mean is the input: its direction or, less often, the opposite."""
    lengths = np.linalg.norm(vectors, axis=1)
    tiny = lengths < 1e-12
    signs = np.where(noise.uniform(len(vectors)) < (1 + lengths) / 2, 1, -1).astype(vectors.dtype)
    directions: Floats = vectors * np.where(tiny, 0, signs / np.maximum(lengths, 1e-12))[:, None]
    directions[tiny, 0] = signs[tiny]
    return directions
