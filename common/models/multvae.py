"""MultVAE (Liang et al. 2018) as a centralised rating model, with a Gaussian likelihood."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from common.arrays import Floats
from common.autodiff.ragged import weighted_sums
from common.data.histories import Histories
from common.models.base import EMBEDDING, USUAL_RATING, Adapted, Centralised, Subgraphs, Weights
from common.models.centralised import Network, normal, squared_error
from common.models.layout import ENCODER, ITEM_TABLE
from common.randomness import stream

_BATCHES = 6
_HIDDEN_SHARE = 0.3
_KL_WEIGHT = 0.2
_BIAS_PENALTY, _SHARED_PENALTY = 4.0, 3.0
_USER_BIAS_PENALTY = 3.0


class MultVAE(Centralised):
    """A variational autoencoder from a user's ratings to their output layer.

    Its item weights are tied: an item's embedding is its column of the encoder's first layer and of
    the decoder's last.
    """

    def initial_weights(self, random: np.random.Generator) -> dict[str, Floats]:
        width, dim = EMBEDDING + self.settings.dim, self.settings.dim
        return {
            "to_hidden": random.normal(0, 0.1, (2 * width + 1, 2 * dim)),
            "to_code": random.normal(0, 0.1, (2 * dim + 1, 2 * dim)),
            "to_head": random.normal(0, 0.1, (dim + 1, width)),
        }

    def adapt(self, weights: Weights, graphs: Subgraphs) -> Adapted:
        """Encode each history, and decode the mean of its code.

        The weights are the same for every user, and nothing differentiates them here.
        """
        shared = {name: weight[0] for name, weight in weights.items()}
        sums = map(graphs.items.pool, (torch.ones_like(graphs.ratings), graphs.ratings))
        user_bias, code, _ = _encode(shared, *sums)
        return Adapted.linear(_decode(shared, user_bias, code))

    @torch.no_grad()
    def fit(self, parameters: dict[str, Floats], histories: Histories, features: Floats) -> None:
        network = _Autoencoder(parameters, histories, features)
        network.fit(self.settings)
        for name, weight in network.weights.items():
            parameters[name][:] = weight.detach().numpy()


class _Autoencoder(Network):
    """MultVAE in training: it reconstructs the ratings that dropout hid from the encoder."""

    epochs, rate_gain, l2_gain = 60, 1.5, 0.5

    def __init__(self, initial: dict[str, Floats], histories: Histories, features: Floats) -> None:
        super().__init__()
        self.histories, self.features = histories, torch.tensor(features)
        self.weights = nn.ParameterDict({name: torch.tensor(x) for name, x in initial.items()})
        self.weights[ITEM_TABLE] = normal(stream(0, "multvae"), 0.02, *initial[ITEM_TABLE].shape)

    def losses(self, generator: np.random.Generator, l2: float) -> Iterator[Tensor]:
        users = generator.permutation(len(self.histories))
        for batch in np.array_split(users, min(_BATCHES, len(users))):
            loss = self._loss(self.histories.take(batch), generator)
            yield loss / (_HIDDEN_SHARE * len(batch)) + self._penalty(l2) / len(users)

    def _loss(self, histories: Histories, generator: np.random.Generator) -> Tensor:
        """A batch's squared error on its hidden ratings, plus the weighted KL divergence."""
        weights = dict(self.weights)
        rows = pad(weights[ITEM_TABLE] + self.features @ weights[ENCODER], (1, 0), value=1.0)
        owners = np.repeat(np.arange(len(histories)), histories.sizes)
        pairs = torch.from_numpy(np.stack([owners, histories.rated.members]))
        ratings, offsets = torch.tensor(histories.ratings), torch.tensor(histories.rated.offsets)
        hidden = torch.from_numpy(generator.random(len(owners)) < _HIDDEN_SHARE)
        sums = [
            weighted_sums(rows, pairs[1], offsets, values * ~hidden)
            for values in (torch.ones_like(ratings), ratings)
        ]
        user_bias, mean, log_variance = _encode(weights, *sums)
        noise = torch.from_numpy(generator.standard_normal(tuple(mean.shape), dtype=np.float32))
        heads = _decode(weights, user_bias, mean + noise * (log_variance / 2).exp())
        divergence = (mean.square() + log_variance.exp() - log_variance - 1).sum() / 2
        error = squared_error(heads, rows, pairs[:, hidden], ratings[hidden])
        return error + _KL_WEIGHT * _HIDDEN_SHARE * divergence

    def _penalty(self, l2: float) -> Tensor:
        squares: dict[str, Tensor] = {name: x.square() for name, x in self.weights.items()}
        table = squares.pop(ITEM_TABLE)
        own = _BIAS_PENALTY * table[:, 0].sum() + l2 * table[:, 1:].sum()
        return own + _SHARED_PENALTY * sum(square.sum() for square in squares.values())


def _encode(weights: Weights, rated: Tensor, liked: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Encode each user as their bias [B, 1], and the mean and log variance [B, dim] of a code.

    `rated` [B, 2 + dim] is the sum of the user's rows, and `liked` that of their rows times their
    ratings.
    """
    count, biases, total = rated[:, :1], rated[:, 1:2], liked[:, :1]
    user_bias = (total - biases + _USER_BIAS_PENALTY * USUAL_RATING) / (count + _USER_BIAS_PENALTY)
    centred = liked - total / count.clamp(min=1) * rated
    inputs = torch.cat([rated, 3 * centred], dim=1) / (count + 20)
    code = _layer(weights["to_code"], _layer(weights["to_hidden"], 3 * inputs).tanh())
    mean, log_variance = code.chunk(2, dim=1)
    return user_bias, mean, log_variance - 3


def _decode(weights: Weights, user_bias: Tensor, code: Tensor) -> Tensor:
    """Decode the output layer [B, 2 + dim], whose dot product with an item's row is a rating."""
    usual = pad(torch.cat([user_bias, torch.ones_like(user_bias)], dim=1), (0, code.shape[1]))
    return usual + _layer(weights["to_head"], code).tanh()


def _layer(weight: Tensor, inputs: Tensor) -> Tensor:
    return torch.addmm(weight[-1], inputs, weight[:-1])
