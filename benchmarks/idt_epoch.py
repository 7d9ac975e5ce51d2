"""One epoch of BPRMF with IDT at the paper's settings, against a textbook implementation.

python -m benchmarks.idt_epoch book_history.dat.gz
"""

import argparse
from functools import partial

import numpy as np
import torch

from benchmarks.idt_textbook import TextbookBPRMF
from benchmarks.mmd import cpu_seconds
from common.config.transfer import PAPER_WEIGHT, TransferConfig
from common.data.reader import read_dataset
from common.transfer.alignment import Alignment
from common.transfer.domain import DomainLearner, Split, histories_of

TARGET_RATIO = 8
L2 = 1e-3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", default="demo-source")
    torch.set_num_threads(1)
    settings = TransferConfig.build({"preset": "paper"})
    ratings = read_dataset(parser.parse_args().data, settings).ratings
    split = Split.draw(histories_of(ratings), seed=0)
    source = 0.03 + 0.06 * torch.randn(settings.rows, settings.dim)

    def textbook(features: torch.Tensor | None) -> float:
        model = TextbookBPRMF(split.train, settings.dim, L2, features)
        return cpu_seconds(partial(model.epoch, np.random.default_rng(0)))

    def ours(block: int | None) -> float:
        learner, kept = DomainLearner(split, settings, seed=0), torch.ones(1, settings.dim)
        samples = settings.source_samples
        penalty = Alignment([source], kept, PAPER_WEIGHT, samples, block) if block else None
        return cpu_seconds(partial(learner.trainer.run, learner.loss(L2, penalty), until=1))

    slow = textbook(source)
    rows = {
        "IDT, MMD in blocks (the default)": (slow, ours(settings.mmd_block)),
        "IDT, exact MMD": (slow, ours(settings.batch_size)),
        "base model alone": (textbook(None), ours(None)),
    }
    print(f"{len(split.train):,} interactions; CPU seconds an epoch")
    for name, (theirs, own) in rows.items():
        print(f"{name:34}textbook {theirs:6.2f}   ours {own:5.2f}   {theirs / own:5.1f} times")
    if slow < TARGET_RATIO * rows["IDT, exact MMD"][1]:
        raise SystemExit(f"below the target of {TARGET_RATIO} times")


if __name__ == "__main__":
    main()
