"""Detecting ratings or predictions that are on another scale than expected."""

import warnings
from dataclasses import dataclass

import numpy as np

from common.arrays import Floats
from common.data.histories import Scale
from common.errors import InputError

_CONVERT = "convert the ratings, or train on their scale"
_LEAST_RATINGS = 8
"""Fewer ratings than this may all be low by chance."""


@dataclass(frozen=True)
class RunScale:
    """Checks later ratings against a run's scale, which was `declared` or read off its ratings.

    `stated` is the scale that the user gives for later files. `median` is that of the training
    ratings, where they are at hand.
    """

    scale: Scale
    declared: bool
    stated: tuple[float, float] | None = None
    median: float | None = None

    def check(self, values: Floats, name: str) -> None:
        """Refuse ratings that are clearly on another scale, and warn of doubtful ones."""
        if self.stated:  # The reader has held the ratings to it.
            self._check_stated(*self.stated)
            return
        least, most = float(values.min()), float(values.max())
        if most > self.scale.high:
            self._check_beyond(most, self.scale.high, name)
        if least < self.scale.low:
            self._check_beyond(least, self.scale.low, name)
        is_low = most <= self.scale.high / 2 and (self.median is None or most <= self.median)
        if is_low and len(values) >= _LEAST_RATINGS and self.scale.high >= 3:
            self._check_smaller(np.unique(values), name)

    def __str__(self) -> str:
        return f"scale of {self.scale.low:g} to {self.scale.high:g}"

    def _is_near(self, value: float, end: float) -> bool:
        """Whether the true scale could end at `value`. One that was read off may be well short."""
        low, high = self.scale.low, self.scale.high
        share = 1 / 4 if self.declared or low < value < high else 1 / 2
        is_mark = value < 0 <= low  # As in -1 for "unrated".
        return abs(value - end) <= share * (high - low) and not is_mark

    def _check_stated(self, low: float, high: float) -> None:
        if not (self._is_near(low, self.scale.low) and self._is_near(high, self.scale.high)):
            raise InputError(f"--scale {low:g}:{high:g} is not the model's {self}: {_CONVERT}")

    def _check_beyond(self, value: float, end: float, name: str) -> None:
        """Refuse a rating past the scale's `end`, or warn if it is near an undeclared one."""
        message = f"{name} has a rating of {value:g}, but the model was trained on a {self}"
        is_near = self._is_near(value, end)
        if is_near and not self.declared:
            warnings.warn(f"{message}, which was read off its ratings", stacklevel=2)
            return
        wider = f"give --scale {min(value, self.scale.low):g}:{max(value, self.scale.high):g}"
        raise InputError(
            f"{message}. If it means no rating, give --unrated {value:g}; otherwise "
            f"{wider if is_near else _CONVERT}"
        )

    def _check_smaller(self, distinct: Floats, name: str) -> None:
        """Warn of ratings that fill only the low end of the scale, and refuse those in 0 to 1."""
        message = (
            f"{name} has ratings only from {distinct[0]:g} to {distinct[-1]:g}, but the model was "
            f"trained on a {self}. If they are on a smaller scale, convert them"
        )
        if self.median is None:
            message += f"; if not, give --scale {self.scale.low:g}:{self.scale.high:g}"
        is_unit = distinct[0] >= 0 and distinct[-1] <= 1
        if is_unit and len(distinct) > 1 and (self.median is None or self.median > 1):
            raise InputError(message)
        if is_unit or len(distinct) > 2:
            warnings.warn(message, stacklevel=2)


def check_predicted_scale(predictions: Floats, truth: Floats) -> None:
    """Refuse or warn of predictions that seem to be on another scale than the `truth`.

    A poor model still predicts about the right mean, and mostly within the ratings' range.
    """
    low, high = truth.min(), truth.max()
    gap = abs(predictions.mean() - truth.mean()) / (max(abs(low), abs(high)) or 1)
    is_outside = np.mean((predictions < low) | (predictions > high)) > 0.5
    message = (
        f"--predictions seems to be on another scale: it runs from {predictions.min():g} to "
        f"{predictions.max():g} with a mean of {predictions.mean():.3g}, and --test from {low:g} "
        f"to {high:g} with a mean of {truth.mean():.3g}"
    )
    if len(truth) >= _LEAST_RATINGS and gap > 1 / 3 and is_outside and low < high:
        raise InputError(f"{message}; convert the predictions to the test's scale")
    is_narrow = predictions.min() >= 0 and predictions.max() <= 1 and high >= 3
    if is_narrow or (gap > 1 / 4 and (is_outside or len(truth) >= _LEAST_RATINGS)):
        warnings.warn(message, stacklevel=2)
