"""Telling that ratings or predictions are on another scale."""

import warnings
from dataclasses import dataclass

import numpy as np

from common.arrays import Floats
from common.data.histories import Scale
from common.errors import InputError

_TELLING = 8
"""Fewer ratings than this may all be low by chance."""


@dataclass(frozen=True)
class RunScale:
    """A run's scale, which was `declared` or else read off its training ratings.

    `stated` is the scale that the user gives for later files.
    """

    scale: Scale
    declared: bool
    stated: tuple[float, float] | None = None

    def check(self, values: Floats, name: str) -> None:
        low, high = self.scale.low, self.scale.high
        least, most = float(values.min()), float(values.max())
        if self.stated:  # The reader has held the ratings to it.
            if not all(map(self._is_near, self.stated, (low, high))):
                raise InputError(
                    f"--scale {self.stated[0]:g}:{self.stated[1]:g} is not the model's {self}: "
                    "convert the ratings, or train on that scale"
                )
        elif least < low or most > high:
            self._check_beyond(*((most, high) if most > high else (least, low)), name)
            self._check_beyond(min(least, low), low, name)
        if not self.stated and len(values) >= _TELLING and high >= 3 and most <= high / 2:
            self._check_smaller(np.unique(values), name)

    def __str__(self) -> str:
        return f"scale of {self.scale.low:g} to {self.scale.high:g}"

    def _is_near(self, value: float, end: float) -> bool:
        """A negative number beside ratings that never are is a mark for "unrated"."""
        is_mark = value < 0 <= self.scale.low
        return abs(value - end) <= (self.scale.high - self.scale.low) / 2 and not is_mark

    def _check_beyond(self, value: float, end: float, name: str) -> None:
        if value == end:
            return
        message = f"{name} has a rating of {value:g}, but the model was trained on a {self}"
        is_near = self._is_near(value, end)
        if is_near and not self.declared:
            warnings.warn(f"{message}, which was read off its ratings", stacklevel=2)
            return
        wider = f"{min(value, self.scale.low):g}:{max(value, self.scale.high):g}"
        fix = f"give --scale {wider}" if is_near else "convert the ratings, or train on their scale"
        raise InputError(
            f"{message}. If it means no rating, give --unrated {value:g}; if it is one, {fix}"
        )

    def _check_smaller(self, distinct: Floats, name: str) -> None:
        message = (
            f"{name} has ratings only from {distinct[0]:g} to {distinct[-1]:g}, but the model was "
            f"trained on a {self}. If they are on a smaller scale, convert them; if not, give "
            f"--scale {self.scale.low:g}:{self.scale.high:g}"
        )
        is_unit = distinct[0] >= 0 and distinct[-1] <= 1
        if is_unit and len(distinct) > 1:
            raise InputError(message)
        if is_unit or len(distinct) > 2:
            warnings.warn(message, stacklevel=2)


def check_predicted_scale(predictions: Floats, truth: Floats) -> None:
    """A poor model still predicts about the right mean, and mostly within the ratings' range."""
    low, high = truth.min(), truth.max()
    gap = abs(predictions.mean() - truth.mean()) / (max(abs(low), abs(high)) or 1)
    is_outside = np.mean((predictions < low) | (predictions > high)) > 0.5
    message = (
        f"--predictions seems to be on another scale: it runs from {predictions.min():g} to "
        f"{predictions.max():g} with a mean of {predictions.mean():.3g}, and --test from {low:g} "
        f"to {high:g} with a mean of {truth.mean():.3g}"
    )
    if len(truth) >= _TELLING and gap > 1 / 3 and is_outside and low < high:
        raise InputError(f"{message}; convert the predictions to the test's scale")
    is_narrow = predictions.min() >= 0 and predictions.max() <= 1 and high >= 3
    if is_narrow or (gap > 1 / 4 and (is_outside or len(truth) >= _TELLING)):
        warnings.warn(message, stacklevel=2)
