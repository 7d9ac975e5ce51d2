"""A node's work for one round: its sampled users' updates, as batched tensor programs."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from client.selected import brevity, selected_row, sign_of_largest
from common.arrays import Floats, Ints
from common.data.histories import Histories
from common.models.base import HeldOut
from common.models.episodes import draw_sets, lists_of
from common.models.gradients import Episodes, query_errors, user_gradients, weight_gradients
from common.models.layout import Layout
from common.models.lists import Packing
from common.models.registry import build_model
from common.models.snapshot import Snapshot
from common.privacy.noise import Noise
from common.privacy.uploading import Batches, Tally, upload
from common.requests import WEIGHTS, Request, trained_weights, update_size
from common.updates import Block, Updates


@dataclass(frozen=True)
class NodeData:
    """A node's users, in roster order, and the catalogue's public features."""

    histories: Histories
    features: Floats


class Cohort:
    """`arrays` are the message's: parameters, users (this node's, in order), perhaps emphasis."""

    def __init__(
        self,
        data: NodeData,
        request: Request,
        arrays: dict[str, np.ndarray],
        device: torch.device | str = "cpu",
        packing: Packing | None = None,
    ) -> None:
        self.request, self.plan, self.users = request, request.plan, arrays["users"]
        self.histories = data.histories
        self.owners = np.searchsorted(data.histories.users, self.users)
        model = build_model(request.model)
        self.layout = Layout.of(model, data.features, self.plan.users)
        parameters = self.layout.views(arrays["parameters"])
        self.snapshot = Snapshot(model, parameters, data.features, device, packing)
        self.emphasis = arrays.get("emphasis")
        self.weight_places = trained_weights(self.plan, model, self.layout)

    def upload(self, noise: Noise, *, may_sum_noise: bool = False) -> tuple[Floats, Tally]:
        shape = (len(self.users), update_size(self.plan, self.snapshot.model, self.layout))
        clip = self.request.clip
        return upload(self.plan, self.updates(), shape, clip, noise, may_sum_noise=may_sum_noise)

    def updates(self) -> Batches:
        """Before the clip and the noise, so not to be sent."""
        if self.plan.trains == "selected":
            return self._sampled_selection() if self.plan.sample_size else self._whole_selection()
        return self._sampled_gradients() if self.plan.sample_size else self._gradients(self.owners)

    def _gradients(self, owners: Ints) -> Batches:
        for episodes in self._episodes(owners):
            yield (
                self._places(episodes.owners),
                user_gradients(self.snapshot, self.layout, episodes),
            )

    def _sampled_gradients(self) -> Batches:
        strata = self.request.strata(self.layout.size)
        slots = self.snapshot.tensor(strata.of_coordinates())
        for places, gradients in self._gradients(self.owners):
            offered = self.snapshot.tensor(self.request.offered(self.users[places], strata))
            yield places, sign_of_largest(gradients, offered, slots, self.request.clip)

    def _whole_selection(self) -> Batches:
        count, shares = self.snapshot.catalogue_size, self.request.shares
        emphasis = self.snapshot.tensor(
            np.ones(count, np.float32) if self.emphasis is None else self.emphasis
        )
        signs = self._weight_signs(self.owners) if shares.weights else None
        size = update_size(self.plan, self.snapshot.model, self.layout)
        for places, held_out in self._held_out(self.owners):
            items = held_out.items
            rows = selected_row(held_out, emphasis.index_select(0, items.places), self.request)
            blocks = [Block(0, count, rows, items.places, items.users)]
            if signs is not None:
                length = (shares.weights / signs.shape[1]) ** (1 / self.plan.budget.norm)
                weights = self.request.clip * length * signs[self.snapshot.tensor(places)]
                blocks.append(Block.dense(blocks[0].end, weights))
            if self.plan.tells_history:
                blocks.append(Block.dense(size - 1, brevity(held_out, self.request)))
            yield places, Updates(size, blocks)

    def _sampled_selection(self) -> Batches:
        count, columns = self.snapshot.catalogue_size, self.request.columns(self.users)
        strata = self.request.strata(count)
        slots = self.snapshot.tensor(strata.of_coordinates())
        for places, held_out in self._held_out(self.owners[columns != WEIGHTS]):
            items = held_out.items
            column = items.users.spread(self.snapshot.tensor(columns[places])).unsqueeze(1)
            values = held_out.errors.unsqueeze(1) * held_out.slopes.gather(1, column)
            gradient = Block(0, count, values, items.places, items.users)
            offered = self.snapshot.tensor(self.request.offered(self.users[places], strata))
            yield (
                places,
                sign_of_largest(Updates(count, [gradient]), offered, slots, self.request.clip),
            )
        if len(places := np.flatnonzero(columns == WEIGHTS)):
            chosen = self.request.weight_choices(self.users[places], len(self.weight_places))
            signs = self._weight_signs(self.owners[places])[places, chosen]
            yield (
                places,
                Updates(self.plan.sample_size, [Block.dense(0, self.request.clip * signs)]),
            )

    def _held_out(self, owners: Ints) -> Iterator[tuple[Ints, HeldOut]]:
        """Places and held-out errors: of every rating if the model can, else of a query."""
        snapshot, columns = self.snapshot, 1 + self.plan.factors
        if snapshot.model.holds_out_each:
            for batch in snapshot.batches(self.histories, owners):
                graphs, _ = snapshot.subgraphs(
                    self.histories, batch, lists_of(self.histories, batch)
                )
                weights = snapshot.weights_for(len(batch))
                yield self._places(batch), snapshot.model.hold_out_each(weights, graphs, columns)
        else:
            for episodes in self._episodes(owners):
                yield self._places(episodes.owners), query_errors(snapshot, episodes, columns)

    def _weight_signs(self, owners: Ints) -> Tensor:
        """[cohort, trained weights] signs of the query gradient, filled in for `owners`."""
        signs = self.snapshot.items.rows.new_zeros(len(self.users), len(self.weight_places))
        first = self.layout.size - self.snapshot.weight_count
        entries = self.snapshot.tensor(self.weight_places - first)
        for episodes in self._episodes(owners):
            gradients = weight_gradients(self.snapshot, episodes).index_select(1, entries)
            signs[self._places(episodes.owners)] = gradients.sign()
        return signs

    def _episodes(self, owners: Ints) -> Iterator[Episodes]:
        settings, count = self.request.model, self.snapshot.catalogue_size
        if self.plan.trains == "selected":  # The server fits the encoder, so nothing hides ids.
            settings = settings.model_copy(update={"id_dropout": 0.0})
        for batch in self.snapshot.batches(self.histories, owners):
            seed = self.plan.public_seed
            sets = draw_sets(self.histories, batch, settings, count, seed, self.request.round)
            yield Episodes(self.histories, batch, *sets)

    def _places(self, owners: Ints) -> Ints:
        return np.searchsorted(self.owners, owners)
