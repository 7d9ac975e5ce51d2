"""Your own randomiser: `coldframe train --privacy examples/own_mechanism.py --epsilon 4`.

This one reports a single random coordinate as one bit, by randomised response. The framework clips
each vector before it gets here, calibrates the noise to the budget, and composes the uploads.
"""

import math

import numpy as np

import coldframe


class OneBit(coldframe.Mechanism):
    norm = 2  # so every coordinate lies between -1 and 1

    def pure_epsilon(self, noise_multiplier):
        return 2 / noise_multiplier

    def randomise(self, vectors, noise_multiplier, noise):
        users, size = vectors.shape
        chosen = np.arange(users), noise.integers(size, users)
        lean = self._lean(noise_multiplier)
        bits = np.where(noise.uniform(users) < (1 + lean * vectors[chosen]) / 2, 1, -1)
        reports = np.zeros_like(vectors)
        reports[chosen] = bits * size / lean  # scaled to be unbiased
        return reports

    def variance(self, noise_multiplier, size):
        return size / self._lean(noise_multiplier) ** 2

    def _lean(self, noise_multiplier):
        """A bit's odds are at most (1 + lean) / (1 - lean), which is e to the epsilon."""
        return math.tanh(self.pure_epsilon(noise_multiplier) / 2)
