"""The t-SNE picture of both domains' interaction features."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from sklearn.manifold import TSNE
from torch import Tensor

from common.storage import replacing
from server.transfer import Fit

_POINTS = 250


def draw_features(path: Path, sources: Sequence[Tensor], base: Fit, transferred: Fit) -> None:
    """Draw two panels of one embedding: the sources with the target before and after transfer."""
    # Different interactions in each panel: t-SNE would pair one's two versions, and hide the rest.
    groups = [x[:_POINTS] for x in (base.features[::2], transferred.features[1::2], *sources)]
    vectors = torch.cat(groups).cpu().numpy()
    points = TSNE(init="random", max_iter=400, random_state=0).fit_transform(vectors)
    before, after, *of_sources = np.split(points, np.cumsum([len(g) for g in groups])[:-1])
    figure = Figure(figsize=(9, 4.5), layout="constrained")
    panels = {"Base model": before, f"IDT at weight {transferred.weight:g}": after}
    axes = figure.subplots(1, 2, sharex=True, sharey=True)
    for panel, (title, target) in zip(axes, panels.items(), strict=True):
        panel.scatter(*target.T, s=12, marker="^", label="target")
        for number, source in enumerate(of_sources, 1):
            panel.scatter(*source.T, s=12, alpha=0.7, label=f"source {number}")
        panel.set(title=title, xticks=[], yticks=[])
    axes[0].legend()
    figure.suptitle("Interaction features (t-SNE)")
    with replacing(path) as temporary:
        figure.savefig(temporary, format="png", dpi=110)
