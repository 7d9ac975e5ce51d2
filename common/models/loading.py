"""Loading a plug-in model and trying it out, so that a mistake shows before any data is read."""

import traceback
from contextlib import suppress
from functools import cache

import numpy as np
import torch

from common.autodiff.lists import EmbeddingTable, Lists
from common.autodiff.ragged import Ragged
from common.autodiff.tape import Tape
from common.config.model import ModelSettings
from common.errors import InputError
from common.models.base import EMBEDDING, ONE, Subgraphs
from common.models.layers import NO_BATCH, refusing_state, seeded
from common.models.layout import ENCODER, ITEM_TABLE, USER_TABLE
from common.models.own import Model, OwnModel
from common.plugins import load_plugin
from common.randomness import stream

_RESERVED = {ITEM_TABLE, USER_TABLE, ENCODER, "features"}


def load_model(settings: ModelSettings) -> OwnModel:
    """Load the plug-in that `settings.method` names, or raise `InputError` if its trial fails."""
    with seeded(0):  # The file may build its layers as it is imported.
        kind = load_plugin(settings.method, Model)
    try:
        draws = _check(kind, settings.dim)
    except Exception as error:
        raise InputError(_explain(error, settings.method, kind)) from error
    return OwnModel(settings, kind, draws=draws)


@cache
def _check(kind: type[Model], dim: int) -> bool:
    """Try the model out as training and prediction run it. Returns whether it draws at random."""
    settings = ModelSettings(method="it", dim=dim)
    probe = OwnModel(settings, kind, draws=True)
    with refusing_state(probe.modules):
        _step(probe, training=True)
        with suppress(Exception):  # A model may keep its dropout for long histories.
            _step(probe, training=True, rated=128)
    model = OwnModel(settings, kind, draws=probe.has_drawn)
    for training in (True, False):
        _step(model, training=training)
    return probe.has_drawn


def _step(model: OwnModel, *, training: bool, rated: int = 5) -> None:
    """Adapt and predict for two made-up users."""
    random = stream(0)
    initial = model.initial_weights(random)
    if taken := _RESERVED & initial.keys():
        raise ValueError(f"a weight cannot be called {min(taken)!r}")
    weights = {name: torch.tensor(np.stack([value] * 2)) for name, value in initial.items()}
    width = EMBEDDING + model.settings.dim
    rows = torch.from_numpy(0.1 * random.standard_normal((2 * rated + 6, width), np.float32))
    rows[:, ONE] = 1
    with torch.set_grad_enabled(training), Tape() as tape:
        support, query = (
            Lists(EmbeddingTable(rows), Ragged(np.full(2, len(indices) // 2)), indices, tape)
            for indices in torch.arange(len(rows)).split([2 * rated, 6])
        )
        for weight in weights.values():
            weight.requires_grad_()
        seeds = np.arange(2) if training else None
        graphs = Subgraphs(support, torch.linspace(-2, 2, 2 * rated), seeds=seeds)
        scores = model.adapt(weights, graphs).score(query)
        if training:
            scores.sum().backward()
    if not scores.isfinite().all():
        raise ValueError("its predictions for a made-up user are not finite")


def _explain(error: Exception, name: str, kind: type[Model]) -> str:
    """Word a plug-in's error with its line number, and a hint where the cause is a usual one."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [f", line {frame.lineno}" for frame in frames if frame.filename == name]
    text = f"{name}{lines[-1] if lines else ''}: {type(error).__name__}: {error}"
    if any(frame.name == "batch_norm" or "batchnorm" in frame.filename for frame in frames):
        return f"{text} ({NO_BATCH}, or a layer in eval mode whose buffers are not weights)"
    if "vmap" not in text and "functorch" not in text:
        return text
    if any(frame.name == "predict" for frame in frames):
        return f"{text} (predict always runs under torch.vmap: branch with torch.where)"
    if kind.batched:
        return f"{text} (if adapt cannot run under torch.vmap, give the class `batched = False`)"
    return text
