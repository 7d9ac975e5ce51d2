"""FedGNN (Wu et al. 2021): a graph attention layer over the user's local graph."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from common.arrays import Floats, Ints
from common.models.base import BIAS, EMBEDDING, Subgraphs, Weights
from common.models.fedmf import FedMF
from common.models.metafrs import masked_softmax
from common.models.ridge import dot

_LEAK = 0.2


class FedGNN(FedMF):
    """The user's node holds FedMF's vector, and each rated item sends it a message.

    There is no graph expansion, since finding a user's co-raters would expose their histories.
    """

    def initial_weights(self, random: np.random.Generator) -> dict[str, Floats]:
        """Untrained, the layer passes the user's node on unchanged."""
        width = EMBEDDING + self.settings.dim
        layer: dict[str, Floats] = {
            "attention": np.zeros(2 * width + 1),
            "aggregation": np.zeros((2 * width, width)),
        }
        return super().initial_weights(random) | layer

    def head(self, weights: Weights, graphs: Subgraphs) -> Tensor:
        node, rows, mask = super().head(weights, graphs), graphs.rows, graphs.mask
        width = rows.shape[2]
        centred = graphs.ratings - graphs.ratings.sum(1, True) / mask.sum(1, True).clamp(min=1)
        on_user, on_item, on_rating = weights["attention"].split([width, width, 1], dim=1)
        scores = (on_user * node).sum(1, True) + dot(rows, on_item) + on_rating * centred
        shares = masked_softmax(leaky_relu(scores, _LEAK), mask)
        # One message says that the item was rated, and another how well.
        messages = torch.bmm(torch.stack([shares, shares * centred], dim=1), rows).flatten(1)
        return node + dot(weights["aggregation"].mT, messages)

    def few_weights(self, factors: int) -> dict[str, Ints]:
        """The aggregation of each trained column into itself."""
        width = EMBEDDING + self.settings.dim
        return {"aggregation": np.arange(BIAS, EMBEDDING + factors) * (width + 1)}
