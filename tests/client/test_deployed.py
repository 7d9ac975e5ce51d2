"""On a deployed node one user's data must not reach another's update, whatever the server sends."""

import numpy as np
import pytest
import torch

from client.cohort import Cohort, NodeData
from client.deployed import _SealedCohort
from coldframe.deployment.compose import CHECKOUT
from common.config.model import ModelSettings
from common.data.histories import Histories
from common.models.layout import Layout
from common.models.padding import Padded
from common.models.registry import build_model
from common.privacy.budget import Budget
from common.privacy.plan import Plan
from common.requests import Request, Shares, update_size

FEATURES = np.ones((20, 1), np.float32)
OTHERS = [0, 1, 2, 3, 3, 4, 4, 4, 5, 8]
USERS = 1 + len(OTHERS)


def updates(kind, first_history, trains, tamper=None, sample_size=0, method="metafrs"):
    """[users, size] before the clip. Only the first user's history varies."""
    sizes = [first_history, *OTHERS]
    owners, items = np.repeat(np.arange(USERS), sizes), np.concatenate([*map(np.arange, sizes)])
    histories = Histories.build(np.arange(USERS), owners, items, (items % 5 - 2).astype(np.float32))
    settings = ModelSettings(method=method, dim=4, neighbours="prototypes")
    model = build_model(settings)
    layout = Layout.of(model, FEATURES, USERS)
    budget = Budget(privacy="laplace", noise_multiplier=1, steps=1, delta=1e-5)
    sizes = {"users": USERS, "rounds": 1, "rounds_per_pass": 1, "sample_size": sample_size}
    plan = Plan(budget=budget, clip=1, trains=trains, public_seed=0, **sizes)
    shares = Shares(curvature=0.5, bias=0.5)
    request = Request(plan=plan, model=settings, round=0, clip=1, shares=shares)
    arrays = {"users": np.arange(USERS), "parameters": layout.initial(model, FEATURES, 0)}
    if tamper:
        tamper(arrays, layout.views(arrays["parameters"]))
    size = sample_size or update_size(plan, model, layout)
    given = (NodeData(histories, FEATURES), request, arrays, torch.device("cpu"))
    cohort = Cohort(*given) if kind is Cohort else kind(*given, size)
    found = np.zeros((USERS, size), np.float32)
    for places, batch in cohort.updates():
        found[places] = batch.vectors().numpy()
    return found


def emphasise_padding(arrays, weights):
    arrays["emphasis"] = np.ones(len(FEATURES) + 1, np.float32)


def attend_to_padding(arrays, weights):
    weights["item_attention"][0] = -1e6
    weights["aggregation"][0] = 1


@pytest.mark.parametrize(
    ("trains", "tamper"),
    [("selected", emphasise_padding), ("selected", attend_to_padding), ("all", attend_to_padding)],
)
def test_one_users_history_does_not_move_the_others(trains, tamper):
    def moved(kind):
        short, long = (updates(kind, length, trains, tamper)[1:] for length in (0, 20))
        return np.abs(short - long).max()

    assert moved(Cohort) < 1e-5
    assert moved(_SealedCohort) < 1e-5


@pytest.mark.parametrize("method", ["metafrs", str(CHECKOUT / "examples/own_model.py")])
@pytest.mark.parametrize("trains", ["selected", "all"])
def test_no_list_is_padded_to_another_users_length(trains, method, monkeypatch):
    def padding(kind):
        added, build = [], Padded.__init__

        def watched(padded, lists, runs):
            build(padded, lists, runs)
            added.extend(padded.widths - lists.users.sizes.clip(min=1))

        with monkeypatch.context() as patch:
            patch.setattr(Padded, "__init__", watched)
            updates(kind, 20, trains, method=method)
        return max(added)

    assert padding(Cohort) > 0
    assert padding(_SealedCohort) == 0


@pytest.mark.parametrize("method", ["metafrs", "fedmf", str(CHECKOUT / "examples/own_model.py")])
@pytest.mark.parametrize("sample_size", [0, 5])
@pytest.mark.parametrize("trains", ["selected", "all"])
def test_an_honest_request_gets_the_simulations_updates(trains, sample_size, method):
    sealed, plain = (
        updates(kind, 20, trains, sample_size=sample_size, method=method)
        for kind in (_SealedCohort, Cohort)
    )
    assert plain.any()
    np.testing.assert_allclose(sealed, plain, atol=1e-5)
