"""FedMF (Chai et al. 2020): biased matrix factorisation, with the user's vector on the device."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from common.arrays import Floats
from common.models.base import (
    EMBEDDING,
    USUAL_RATING,
    Adapted,
    HeldOut,
    Recommender,
    Subgraphs,
    Weights,
)
from common.models.ridge import leave_one_out, ridge

# Ridge penalties on the user's bias, the slope on the item's bias, and each entry of their vector.
_PENALTIES = (2.0, 8.0, 3.0)


class FedMF(Recommender):
    """Matrix factorisation in which a user's vector is a ridge regression on their ratings.

    The device keeps no state: it solves for its vector whenever it is needed. The vector is a
    constant to the gradient, as in alternating least squares.
    """

    @property
    def uses_user_table(self) -> bool:
        return self.settings.user_table

    @property
    def has_leave_one_out(self) -> bool:
        return True

    def initial_weights(self, random: np.random.Generator) -> dict[str, Floats]:
        return {"mean": np.array([USUAL_RATING])}

    def adapt(self, weights: Weights, graphs: Subgraphs) -> Adapted:
        return Adapted.linear(self.head(weights, graphs))

    def head(self, weights: Weights, graphs: Subgraphs) -> Tensor:
        """Fit each user's output layer [B, 2 + dim]: bias, slope on an item's bias, and vector."""
        prior = self._prior(weights, graphs)
        with torch.no_grad():
            fitted = ridge(graphs.items, graphs.ratings, prior, _penalty(prior))[0] - prior
        return prior + fitted

    def leave_one_out(self, weights: Weights, graphs: Subgraphs, columns: int) -> HeldOut:
        prior = self._prior(weights, graphs)
        return leave_one_out(graphs.items, graphs.ratings, prior, _penalty(prior), columns)

    def _prior(self, weights: Weights, graphs: Subgraphs) -> Tensor:
        """The output layer [B, 2 + dim] that the ridge shrinks toward."""
        levels = pad(weights["mean"], (0, 1), value=1.0)
        if graphs.user_embeddings is None:
            return pad(levels, (0, self.settings.dim))
        return torch.cat([levels, graphs.user_embeddings], dim=1)


def _penalty(prior: Tensor) -> Tensor:
    penalty = torch.full_like(prior, _PENALTIES[EMBEDDING])
    penalty[:, :EMBEDDING] = prior.new_tensor(_PENALTIES[:EMBEDDING])
    return penalty
