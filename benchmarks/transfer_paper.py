"""IDT at the paper's settings and L2 grid, with raw samples and with the private release.

python -m benchmarks.transfer_paper SOURCE TARGET --out DIR

Each row is what `coldframe transfer --set preset=paper` trains for that release, but the rows share
their base models, and the first seed's validation items choose the L2 for all seeds. Checkpoints
stay in DIR, so a second call repeats no training.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import torch

import coldframe
from common.arrays import Ints
from common.config.transfer import PAPER_WEIGHT, TransferConfig
from common.data.reader import read_dataset
from common.ranking import gains
from common.transfer.domain import Split, histories_of
from common.transfer.feature_set import FeatureSet
from server.transfer import Target, best_of
from simulations.transfer.verdict import paired_test

RELEASES: dict[str, dict[str, Any]] = {
    "raw": {"privacy": "paper", "preset": "paper"},
    "private": {"epsilon": 8},
}


def released(name: str, source: str, folder: Path) -> torch.Tensor:
    path = folder / f"{name}.features"
    if not path.exists():
        coldframe.features(source, seed=1, out=path, **RELEASES[name])
    vectors = FeatureSet.load(path).vectors
    print(f"{name}: mean {vectors.mean():.3f}, spread {vectors.std(axis=0).mean():.3f}")
    return torch.from_numpy(vectors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("target")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--releases", nargs="+", choices=RELEASES, default=list(RELEASES))
    given = parser.parse_args()
    settings = TransferConfig.build({"preset": "paper"})
    whole = histories_of(read_dataset(given.target, settings).ratings)
    sources = {name: released(name, given.source, given.out) for name in given.releases}
    ranks: dict[str, list[Ints]] = {}
    for seed in range(1, given.seeds + 1):
        split = Split.draw(whole, seed)
        target = Target(split, settings, seed, given.out / f"seed-{seed}")
        fits = [base := best_of(target.bases())]
        settings = settings.model_copy(update={"l2": repr(base.l2)})
        fits += [target.transfer(name, base.l2, PAPER_WEIGHT, [x]) for name, x in sources.items()]
        for fit in fits:
            ranks.setdefault(fit.name, []).append(split.test.sampled_ranks(fit.embeddings))
            curve = " ".join(f"{score:.3f}" for epoch, score in fit.curve if epoch % 20 == 0)
            print(f"seed {seed}, {fit.name}: L2 {fit.l2:g}, epoch {fit.epoch}; validation {curve}")
    hits = {name: gains(np.stack(found))["hr@5"] for name, found in ranks.items()}
    for name, own in hits.items():
        each = ", ".join(f"{value:.3f}" for value in own.mean(axis=1))
        gain, test = own.mean() / hits["base"].mean() - 1, paired_test(own, hits["base"])
        print(f"| {name} | {own.mean():.4f} | {each} | {gain:+.1%} | {test['p_value']:.2g} |")


if __name__ == "__main__":
    main()
