"""One seed of a transfer experiment: the models, the controls, and their test ranks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from common.arrays import Ints
from common.config.transfer import PAPER_WEIGHT, TransferConfig
from common.randomness import stream
from common.ranking import SeenItems
from common.transfer.domain import DomainLearner, Split
from server.transfer import Fit, Target, best_of


@dataclass(frozen=True)
class FittedModels:
    """The models of one split. `fits` are all of them, and `arms` name those that are tested."""

    split: Split
    fits: list[Fit]
    arms: dict[str, Fit]

    def test_ranks(self) -> dict[str, Ints]:
        """Return each arm's ranks [2, tested users]: among the sampled negatives, and among all."""
        test, seen = self.split.test, self.split.seen
        known: dict[int, Ints] = {}
        models = {name: fit.embeddings for name, fit in self.arms.items()}
        models = {"popularity": _popularity(self.split.train), **models}
        for model in models.values():
            if id(model) not in known:
                ranks = [test.sampled_ranks(model), test.full_ranks(model, seen)]
                known[id(model)] = np.stack(ranks)
        return {name: known[id(model)] for name, model in models.items()}


def fit_models(
    split: Split,
    sources: Sequence[Tensor],
    settings: TransferConfig,
    seed: int,
    folder: Path,
    report: Callable[[str, int], None] = lambda name, epoch: None,
) -> FittedModels:
    """Train the base model, IDT and the controls on one split, and choose on validation items."""
    target = Target(split, settings, seed, folder, report)
    bases = target.bases()
    base = best_of(bases)
    transfers = target.transfers(base.l2, sources)
    arms, controls = {"base": base}, []
    if transfers:
        arms["paper_weight"] = next(fit for fit in transfers if fit.weight == PAPER_WEIGHT)
        arms["idt"] = best_of(transfers)
    if settings.controls:
        stand_ins = {
            "irt": [random_features(split, settings, seed)],
            "gaussian": matched_gaussians(sources, seed),
        }
        for name, features in stand_ins.items():
            arms[name] = target.transfer(name, base.l2, arms["idt"].weight, features)
            controls.append(arms[name])
    arms["chosen"] = target.choose(base, transfers)
    return FittedModels(split, [*bases, *transfers, *controls], arms)


def random_features(split: Split, settings: TransferConfig, seed: int) -> Tensor:
    """Make the paper's control, IRT: the features of a model that was never trained."""
    generator = stream(seed, "irt")
    untrained = DomainLearner(split, settings, int(generator.integers(2**63)))
    return untrained.sample(settings.rows, generator)[0]


def matched_gaussians(sources: Sequence[Tensor], seed: int) -> list[Tensor]:
    """Draw, for each source, vectors that share only its mean and spread in each dimension."""
    generator = stream(seed, "gaussian")
    draws = (generator.standard_normal(tuple(source.shape), dtype=np.float32) for source in sources)
    return [
        source.mean(0) + source.std(0) * torch.from_numpy(normal).to(source.device)
        for source, normal in zip(sources, draws, strict=True)
    ]


def _popularity(train: SeenItems) -> Tensor:
    """Embeddings of width 1 whose scores are the items' counts."""
    counts = np.bincount(train.items, minlength=train.shape[1])
    return torch.from_numpy(np.concatenate([np.ones(train.shape[0]), counts]))[:, None]
