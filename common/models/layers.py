"""Torch layers in a plug-in: their random draws, their two modes, and their state."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn
from torch.nn.functional import scaled_dot_product_attention
from torch.overrides import TorchFunctionMode

from common.plugins import globals_of

# Torch's generators and a file's modules are shared by all threads.
_IN_USE = threading.RLock()
_DROPOUT_P = 4
"""The place of `dropout_p` among the arguments of `scaled_dot_product_attention`."""


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[Callable[[], bool]]:
    """Seed torch's generators for a block, and then give the caller's state back.

    Yields a function that tells whether the block has drawn anything.
    """
    generators = [torch.default_generator]
    if device is not None and device.type == "cuda":
        generators.append(torch.cuda.default_generators[device.index])
    with _IN_USE:
        states = [generator.get_state() for generator in generators]
        try:
            for generator in generators:
                generator.manual_seed(seed)
            start = torch.get_rng_state()
            yield lambda: not torch.get_rng_state().equal(start)
        finally:
            for generator, state in zip(generators, states, strict=True):
                generator.set_state(state)


def modules_of(model: object) -> list[nn.Module]:
    """Find the torch modules that a model, its class or its globals hold, and those inside them."""
    kind = type(model)
    held = [model]
    own = (value for owner in (model, *kind.__mro__) for value in vars(owner).values())
    for value in (*own, *globals_of(kind)):
        members = list(value.values()) if isinstance(value, Mapping) else value
        held += members if isinstance(members, list | tuple) else [members]
    inner = (each for value in held if isinstance(value, nn.Module) for each in value.modules())
    return list(dict.fromkeys(inner))


@contextmanager
def evaluating(modules: list[nn.Module]) -> Iterator[None]:
    """Put `modules` in eval mode for a block, and turn off any dropout that they do not hold."""
    with _IN_USE:
        switched = [module for module in modules if module.training]
        try:
            for module in switched:
                module.training = False
            with _WithoutDropout():
                yield
        finally:
            for module in switched:
                module.training = True


class _WithoutDropout(TorchFunctionMode):
    """Turns off dropout in functional calls, which no module's eval mode reaches."""

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if function is scaled_dot_product_attention and len(args) > _DROPOUT_P:
            args = (*args[:_DROPOUT_P], 0.0, *args[_DROPOUT_P + 1 :])
        elif function is scaled_dot_product_attention:
            kwargs = kwargs | {"dropout_p": 0.0}
        elif "training" in kwargs and function is not nn.functional.batch_norm:
            kwargs = kwargs | {"training": False}
        return function(*args, **kwargs)


NO_BATCH = (
    "a model sees one user and one item at a time, so there is no batch to normalise over, and "
    "running statistics would carry one user's data into the next user's update: use nn.LayerNorm"
)


@contextmanager
def refusing_state(modules: list[nn.Module]) -> Iterator[None]:
    """Refuse layers that need a batch, or that change their own buffers during a block."""
    for module in modules:
        tracks = getattr(module, "track_running_stats", False)
        is_frozen = tracks and not module.training
        if (tracks or isinstance(module, nn.modules.batchnorm._BatchNorm)) and not is_frozen:
            raise ValueError(f"{type(module).__name__} cannot be used: {NO_BATCH}")
    before = [(module, b, b.clone()) for module in modules for b in module.buffers(recurse=False)]
    yield
    for module, buffer, was in before:
        if not buffer.equal(was):
            raise ValueError(
                f"{type(module).__name__} changes its buffers as it runs, and a model may keep no "
                "state between users: call .eval() on it, or leave it out"
            )
