"""LightGCN (He et al. 2020) and NGCF (Wang et al. 2019) as centralised rating models."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, pad

from common.arrays import Floats, Ints
from common.data.histories import Histories
from common.models.base import BIAS, EMBEDDING, ONE, Adapted, Centralised, Subgraphs, Weights, dot
from common.models.centralised import Network, normal, squared_error
from common.models.layout import ENCODER, ITEM_TABLE
from common.models.lightgcn import Graph, LightGCN
from common.models.ridge import ridge
from common.randomness import stream

_LAYERS = 2
_BATCHES = 2
_BIAS_PENALTY, _SHARED_PENALTY = 4.0, 10.0
_FOLD_IN_NOISE, _LEVEL_PENALTIES = 0.6, (3.0, 10.0)


class _LightGCN(Network):
    """LightGCN in training: a rating is two biases plus the dot product of final embeddings."""

    epochs, rate_gain, l2_gain = 40, 6.0, 0.01

    def __init__(self, histories: Histories, features: Floats, dim: int) -> None:
        super().__init__()
        random, self.counts = stream(0, "graph"), [len(histories), len(features)]
        users, items = (
            np.repeat(np.arange(len(histories)), histories.sizes),
            histories.rated.members,
        )
        self.pairs = torch.from_numpy(np.stack([users, items]))
        self.ratings, self.features = torch.tensor(histories.ratings), torch.tensor(features)
        graph = Graph(sum(self.counts), users, items + len(histories))
        self.base = LightGCN(graph, dim, random, _LAYERS)
        self.biases = nn.Parameter(torch.zeros(sum(self.counts), 1))
        self.encoder = normal(random, 0.05, features.shape[1], 1 + dim)

    def embeddings(self) -> Tensor:
        return self.base.propagate(self.base.table)

    def heads_and_rows(self) -> tuple[Tensor, Tensor]:
        """The users' output layers and the items' rows, each [count, 2 + dim].

        The dot product of one of each is a rating.
        """
        users, items = torch.cat([self.biases, self.embeddings()], dim=1).split(self.counts)
        heads = torch.cat([users[:, :1], torch.ones(len(users), 1), users[:, 1:]], dim=1)
        return heads, pad(items + self.features @ self.encoder, (1, 0), value=1.0)

    def losses(self, generator: np.random.Generator, l2: float) -> Iterator[Tensor]:
        order = torch.from_numpy(generator.permutation(len(self.ratings)))
        for batch in order.chunk(_BATCHES):
            error = squared_error(*self.heads_and_rows(), self.pairs[:, batch], self.ratings[batch])
            yield error / len(batch) + self.penalty(l2) / len(order)

    def penalty(self, l2: float) -> Tensor:
        biases = _BIAS_PENALTY * self.biases.square().sum()
        tables = l2 * self.base.table.square().sum()
        return tables + biases + _SHARED_PENALTY * self.encoder.square().sum()


class _NGCF(_LightGCN):
    """NGCF in training: a hop transforms the neighbours' sum and its product with the node."""

    rate_gain, l2_gain = 3.0, 0.02

    def __init__(self, histories: Histories, features: Floats, dim: int) -> None:
        super().__init__(histories, features, dim)
        self.transforms = normal(stream(0, "ngcf"), 0.5 / dim**0.5, _LAYERS, 2 * dim, dim)

    def embeddings(self) -> Tensor:
        layers: list[Tensor] = [self.base.table]
        for transform in self.transforms:
            own, neighbours = layers[-1], self.base.graph(layers[-1])
            messages = torch.cat([own + neighbours, own * neighbours], dim=1)
            layers.append(leaky_relu(messages @ transform, 0.2))
        return torch.stack(layers).mean(0)

    def penalty(self, l2: float) -> Tensor:
        return super().penalty(l2) + _SHARED_PENALTY * self.transforms.square().sum()


class RatingLightGCN(Centralised):
    """LightGCN for ratings, which folds any user in from their history, so serves new users too.

    A user's final embedding is regressed on their items, and then moved by a ridge on their
    ratings, as far in each direction as the training users' embeddings deviate from that
    regression.
    """

    network = _LightGCN

    def initial_weights(self, random: np.random.Generator) -> dict[str, Floats]:
        width = EMBEDDING + self.settings.dim
        return {"guess": np.zeros((1 + width, width)), "penalty": np.ones(width)}

    def adapt(self, weights: Weights, graphs: Subgraphs) -> Adapted:
        sums = graphs.items.pool(torch.ones_like(graphs.ratings))
        prior = dot(weights["guess"].mT, _pooled(sums))
        head, _ = ridge(graphs.items, graphs.ratings, prior, weights["penalty"])
        return Adapted.linear(head)

    @torch.no_grad()
    def fit(self, parameters: dict[str, Floats], histories: Histories, features: Floats) -> None:
        """Train the network, and then fit the fold-in and the feature encoder to its embeddings."""
        network = self.network(histories, features, self.settings.dim)
        network.fit(self.settings)
        heads, rows = (part.double().numpy() for part in network.heads_and_rows())
        rated = histories.rated
        shape = (len(histories), len(features))
        matrix = csr_array((np.ones(len(rated.members)), rated.members, rated.offsets), shape)

        def pooled() -> Floats:
            return _pooled(torch.from_numpy(matrix @ rows)).numpy()

        weights = np.minimum(histories.sizes, 1)
        residuals = heads - pooled() @ _regress(pooled(), heads, weights)
        covariance = residuals.T @ (weights[:, None] * residuals) / weights.sum()
        # Along these axes the users' residuals are uncorrelated, as a ridge takes them to be.
        variances, axes = np.linalg.eigh(covariance[EMBEDDING:, EMBEDDING:])
        for embeddings in (heads, rows):
            embeddings[:, EMBEDDING:] = embeddings[:, EMBEDDING:] @ axes
        parameters["guess"][:] = _regress(pooled(), heads, weights)
        parameters["penalty"][:] = [*_LEVEL_PENALTIES, *_FOLD_IN_NOISE / (variances + 1e-6)]
        # A new item has no edges, so it gets what its features say of a final embedding.
        parameters[ENCODER][:] = _regress(features, rows[:, BIAS:], matrix.sum(axis=0))
        parameters[ITEM_TABLE][:] = rows[:, BIAS:] - features @ parameters[ENCODER]


class RatingNGCF(RatingLightGCN):
    """NGCF for ratings, with the same fold-in as LightGCN's."""

    network = _NGCF


def _pooled(sums: Tensor) -> Tensor:
    """Normalise the sum of each user's rows as one hop of the graph does, and append a 1."""
    return pad(sums / sums[:, ONE, None].clamp(min=1).sqrt(), (0, 1), value=1.0)


def _regress(inputs: Floats, targets: Floats, weights: Floats | Ints) -> Floats:
    """Fit a weighted ridge regression. The last input is a constant, and goes unpenalised."""
    weighted = inputs.T * (weights / weights.mean())
    penalty = np.append(np.full(inputs.shape[1] - 1, 3.0), 0)
    fitted: Floats = np.linalg.solve(weighted @ inputs + np.diag(penalty), weighted @ targets)
    return fitted
