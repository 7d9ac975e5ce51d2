"""The single-party trainer: Adam over epochs, validation and checkpoints, for any loss."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from common.adam import adam_step
from common.errors import RunError
from common.integrity import reading
from common.randomness import stream
from common.storage import read_arrays, write_arrays

CHECKPOINT_SECONDS = 20.0

Epoch = Callable[[np.random.Generator], Iterator[object]]
"""One pass over the data. It leaves each batch's gradient in the parameters' `grad`, and yields."""
TrainerState = tuple[dict[str, NDArray[Any]], dict[str, Any]]


@dataclass(frozen=True)
class Schedule:
    """How long and how fast to train, and when to validate.

    `decay` takes the rate to zero along a cosine. Training stops early after `patience` validations
    with no gain.
    """

    epochs: int
    learning_rate: float
    decay: bool = False
    validate_every: int = 1
    patience: int | None = None

    def rate(self, epoch: int) -> float:
        share = (1 + math.cos(math.pi * epoch / self.epochs)) / 2 if self.decay else 1.0
        return self.learning_rate * share


class Trainer:
    """Trains `model`, and keeps the weights that `validate` scored highest.

    An epoch's randomness depends on the seed and its number alone. So a resumed run equals an
    unbroken one, and runs forked from one snapshot see the same batches.
    """

    def __init__(
        self, model: nn.Module, validate: Callable[[], float], schedule: Schedule, seed: int
    ) -> None:
        self.model, self.schedule = model, schedule
        self._validate, self._seed = validate, seed
        self.epoch = 0
        self.curve: list[tuple[int, float]] = []
        self._weights: list[Tensor] = list(model.parameters())
        self._best = [weight.detach().clone() for weight in self._weights]
        self._means = [torch.zeros_like(weight) for weight in self._weights]
        self._squares = [torch.zeros_like(weight) for weight in self._weights]
        self._steps = [torch.zeros((), device=weight.device) for weight in self._weights]

    @property
    def best(self) -> tuple[int, float]:
        """The epoch and score of the best validation, the earliest among equals."""
        return max(self.curve, key=lambda point: point[1])

    @property
    def stalled(self) -> bool:
        """Whether early stopping has ended the training."""
        patience = self.schedule.patience
        return bool(patience and self.curve and self.best not in self.curve[-patience:])

    def run(
        self,
        epoch: Epoch,
        *,
        until: int | None = None,
        checkpoint: Path | None = None,
        after_epoch: Callable[[int], None] = lambda done: None,
    ) -> None:
        """Train to epoch `until` or the schedule's end, from `checkpoint` if it exists."""
        if checkpoint and checkpoint.exists():
            with reading(checkpoint):
                self.restore(read_arrays(checkpoint))
        end = self.schedule.epochs if until is None else until
        saved_at = time.monotonic()
        while self.epoch < end and not self.stalled:
            for _ in epoch(stream(self._seed, "epoch", self.epoch)):
                self._step()
            self.epoch += 1
            last = self.epoch == self.schedule.epochs
            if last or self.epoch % self.schedule.validate_every == 0:
                self._record_validation()
            due = time.monotonic() - saved_at > CHECKPOINT_SECONDS
            if checkpoint and (due or self.epoch == end or self.stalled):
                write_arrays(checkpoint, *self.snapshot())
                saved_at = time.monotonic()
            after_epoch(self.epoch)

    def use_best(self) -> None:
        """Set the model's weights to those of the best validation."""
        for weight, best in zip(self._weights, self._best, strict=True):
            weight.detach().copy_(best)

    def snapshot(self) -> TrainerState:
        """Copy the weights, Adam's state and the progress, for `restore` or a checkpoint."""
        arrays = {name: tensor.cpu().numpy().copy() for name, tensor in self._state().items()}
        return arrays, {"epoch": self.epoch, "curve": list(self.curve)}

    def restore(self, snapshot: TrainerState) -> None:
        arrays, header = snapshot
        for name, tensor in self._state().items():
            if arrays[name].shape != tensor.shape:
                raise ValueError(f"{name} is not of shape {tuple(tensor.shape)}")
            tensor.copy_(torch.from_numpy(arrays[name]))
        self.epoch = header["epoch"]
        self.curve = [(epoch, score) for epoch, score in header["curve"]]

    def _state(self) -> dict[str, Tensor]:
        """Every tensor that a checkpoint holds, under its stored name."""
        groups = {
            "weight": self._weights,
            "best": self._best,
            "mean": self._means,
            "square": self._squares,
            "step": self._steps,
        }
        return {
            f"{name}.{index}": tensor.detach()
            for name, tensors in groups.items()
            for index, tensor in enumerate(tensors)
        }

    @torch.no_grad()
    def _step(self) -> None:
        gradients = [torch.zeros_like(w) if w.grad is None else w.grad for w in self._weights]
        rate = self.schedule.rate(self.epoch)
        adam_step(self._weights, gradients, self._means, self._squares, self._steps, rate=rate)

    @torch.no_grad()
    def _record_validation(self) -> None:
        if not all(weight.sum().isfinite() for weight in self._weights):
            raise RunError(f"training diverged by epoch {self.epoch}: lower learning_rate")
        self.curve.append((self.epoch, self._validate()))
        if self.best[0] == self.epoch:
            for weight, best in zip(self._weights, self._best, strict=True):
                best.copy_(weight)
