"""A deployed node: its owner's data, policy and ledger. It trusts nothing that the server says."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from client.cohort import Cohort, NodeData
from client.hardware import compute_device
from client.ledger import Charge, updating
from client.owner import Owner, owner_of
from client.policy import Policy, RefusalError, SpentError, within_limits
from client.roster import checked_roster
from client.round import Arrays, Host
from client.sealed import SealedCohort
from common.arrays import Ints
from common.data.histories import Histories
from common.models.layout import Layout
from common.models.registry import build_model
from common.privacy.noise import Noise
from common.privacy.safe_noise import SafeNoise
from common.requests import Request, update_size

_log = logging.getLogger(__name__)


class DeployedHost(Host):
    """Every check uses public facts alone, so a refusal says nothing of the users' data."""

    def authorise(self, header: Mapping[str, Any], arrays: Arrays) -> tuple[Request, NodeData]:
        self._owner = owner = owner_of(str(self.context.node_config["folder"]))
        if owner.is_source:
            raise RefusalError("the server asked for training, and this node is a transfer source")
        self._policy, self._run = owner.policy(), str(header["run"])[:64]
        request = self._policy.vetted(Request.model_validate(header["request"]), owner.folder)
        # The server says only where this node's users begin in its roster. Their ids stay here.
        self._first = first = int(header["first_user"])
        checked_roster(owner.folder, int(header["node_users"]))
        within_limits(first=(abs(first), request.plan.users))
        histories = replace(owner.histories, users=owner.histories.users + first)
        data = NodeData(histories, owner.public.seen_by(request.model).features)
        self._size = _checked_size(request, arrays, data, self._policy)
        return request, data

    @contextmanager
    def charging(self, request: Request, data: NodeData, arrays: Arrays) -> Iterator[None]:
        _rehearse(data, request, arrays, compute_device(self.context))
        _charge(self._owner, self._policy, request, self._run, arrays["users"] - self._first)
        try:
            yield
        except Exception as error:
            _log.exception("the upload failed")
            raise SpentError(f"a charged round failed: {type(error).__name__}: {error}") from error

    def noise(self, request: Request) -> Noise:
        return SafeNoise()

    def cohort(self, request: Request, data: NodeData, arrays: Arrays) -> Cohort:
        if not request.plan.budget.guaranteed:
            return super().cohort(request, data, arrays)
        return SealedCohort(data, request, arrays, compute_device(self.context), self._size)


def _checked_size(request: Request, arrays: Arrays, data: NodeData, policy: Policy) -> int:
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


def _rehearse(data: NodeData, request: Request, arrays: Arrays, device: torch.device) -> None:
    """Try the request on a made-up user, so that one which cannot work costs no budget."""
    user, one = data.histories.users[:1], np.zeros(1, dtype=np.int32)
    made_up = replace(data, histories=Histories.build(user, one, one, np.ones(1, np.float32)))
    list(Cohort(made_up, request, arrays | {"users": user.astype(np.int64)}, device).updates())


def _charge(owner: Owner, policy: Policy, request: Request, run: str, places: Ints) -> None:
    budget = request.plan.budget
    secret = budget.trust.samples_secretly
    # Secret sampling lowers epsilon only if those who were not sampled pay it too.
    users = owner.roster if secret else owner.roster[places]
    name = f"{Path(budget.privacy).name}, noise {budget.noise_multiplier!r}"
    name += f", sample rate {budget.sample_rate!r}" if secret else ""
    charge = Charge(run, name, budget.epsilon(), budget.delta, budget.steps)
    with updating(owner.ledger) as ledger:
        ledger.charge(charge, users.tolist(), request.round, policy)
