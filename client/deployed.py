"""A deployed node's answer to a training message. It trusts nothing that the server says."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from flwr.app import Context, Message

from client.cohort import Cohort, NodeData
from client.hardware import compute_device
from client.ledger import Charge, updating
from client.owner import Owner, owner_of
from client.policy import Policy, RefusalError, SpentError, within_limits
from client.roster import checked_roster
from client.training import check_cohort
from common.arrays import Floats, Ints
from common.data.histories import Histories
from common.messages import pack, unpack
from common.models.layout import Layout
from common.models.registry import build_model
from common.privacy.safe_noise import SafeNoise
from common.privacy.uploading import Batches
from common.requests import Request, update_size
from common.updates import Block, Updates

_FLOATS_AT_ONCE = 2**23
_log = logging.getLogger(__name__)


def answer(message: Message, context: Context) -> Message:
    """Every check uses public facts alone, so a refusal says nothing of the users' data."""
    owner = owner_of(str(context.node_config["folder"]))
    if owner.is_source:
        raise RefusalError("the server asked for training, and this node is a source for transfer")
    arrays, header = unpack(message.content)
    policy = owner.policy()
    request = policy.vetted(Request.model_validate(header["request"]), owner.folder)
    # The server says only where this node's users begin in its roster. Their ids stay here.
    place = message.content.config_records["roster"]
    first = int(str(place["first"]))
    checked_roster(owner.folder, int(str(place["users"])))
    within_limits(first=(abs(first), request.plan.users))
    histories = replace(owner.histories, users=owner.histories.users + first)
    data = NodeData(histories, owner.public.seen_by(request.model).features)
    size = _checked_size(request, arrays, data, policy)
    check_cohort(request, users := arrays["users"], data)
    device = compute_device(context)
    _rehearse(data, request, arrays, device)
    _charge(owner, policy, request, str(header["run"])[:64], users - first)
    try:
        if request.plan.budget.guaranteed:
            cohort: Cohort = _SealedCohort(data, request, arrays, device, size)
        else:
            cohort = Cohort(data, request, arrays, device)
        sent, _ = cohort.upload(SafeNoise())
        return Message(pack({"upload": sent}, {}), reply_to=message)
    except Exception as error:
        _log.exception("the upload failed")
        raise SpentError(f"a charged round failed: {type(error).__name__}: {error}") from error


def _checked_size(
    request: Request, arrays: dict[str, np.ndarray], data: NodeData, policy: Policy
) -> int:
    """The length of one user's update, once the arrays are known to fit the model."""
    plan, model, users = request.plan, build_model(request.model), arrays["users"]
    layout = Layout.of(model, data.features, plan.users)
    whole = update_size(plan, model, layout)
    noised = len(users) * plan.sent_size(whole) if plan.budget.mechanism else 0
    within_limits(values=(max(layout.size, whole, noised), policy.most_values))
    within_limits(sample_size=(plan.sample_size, whole))
    if plan.sample_size and (plan.count_weight or not plan.budget.mechanism):
        raise RefusalError("a sampled upload needs a local mechanism and a fixed clip")
    if users.ndim != 1 or users.dtype != np.int64:
        raise RefusalError("the server's list of users is malformed")
    for name, length in (("parameters", layout.size), ("emphasis", len(data.features))):
        if name in arrays and (arrays[name].shape != (length,) or arrays[name].dtype != np.float32):
            raise RefusalError("the server's model does not fit this node's catalogue")
    return plan.sample_size or whole


def _rehearse(
    data: NodeData, request: Request, arrays: dict[str, np.ndarray], device: torch.device
) -> None:
    """Try the request on a made-up user, so that one which cannot work costs no budget."""
    user, one = data.histories.users[:1], np.zeros(1, dtype=np.int32)
    made_up = replace(data, histories=Histories.build(user, one, one, np.ones(1, np.float32)))
    list(Cohort(made_up, request, arrays | {"users": user.astype(np.int64)}, device).updates())


def _charge(owner: Owner, policy: Policy, request: Request, run: str, places: Ints) -> None:
    budget = request.plan.budget
    # Sampling lowers central's epsilon only if those who were not sampled pay it too.
    users = owner.roster if budget.central else owner.roster[places]
    name = f"{Path(budget.privacy).name}, noise {budget.noise_multiplier!r}"
    name += f", sample rate {budget.sample_rate!r}" if budget.central else ""
    charge = Charge(run, name, budget.epsilon(), budget.delta, budget.steps)
    with updating(owner.ledger) as ledger:
        ledger.charge(charge, users.tolist(), request.round, policy)


class _SealedCohort(Cohort):
    """Updates in roster order, with zeros for a user whose own computation fails.

    Each user is computed alone: rounding varies with a batch's shape, and a server can send
    weights that magnify it. The usual order, by length of history, would show in a sum's rounding.
    """

    def __init__(
        self,
        data: NodeData,
        request: Request,
        arrays: dict[str, np.ndarray],
        device: torch.device,
        size: int,
    ) -> None:
        super().__init__(data, request, arrays, device)
        self._data, self._arrays, self._device, self._size = data, arrays, device, size

    def updates(self) -> Batches:
        step = max(1, _FLOATS_AT_ONCE // self._size)
        for first in range(0, len(self.users), step):
            vectors = torch.from_numpy(self._vectors(self.users[first : first + step]))
            yield first + np.arange(len(vectors)), Updates(self._size, [Block.dense(0, vectors)])

    def _vectors(self, users: Ints) -> Floats:
        vectors = np.zeros((len(users), self._size), dtype=np.float32)
        arrays = self._arrays | {"users": users}
        alone = replace(self.snapshot.packing, batch=0)
        try:
            part = Cohort(self._data, self.request, arrays, self._device, alone)
            for places, updates in part.updates():
                vectors[places] = updates.vectors().cpu().numpy()
        except Exception as error:
            if len(users) > 1:
                return np.concatenate([self._vectors(half) for half in np.array_split(users, 2)])
            _log.warning("a user's update failed, so zeros take its place: %r", error)
            vectors[:] = 0
        return vectors
