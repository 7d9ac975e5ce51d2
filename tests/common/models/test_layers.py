import sys
from types import ModuleType

import numpy as np
import pytest
import torch

import coldframe
from common import plugins
from common.config.model import ModelSettings
from common.data.histories import Histories
from common.models import inference
from common.models.episodes import draw_sets
from common.models.gradients import Episodes, weight_gradients
from common.models.layers import modules_of
from common.models.layout import Layout
from common.models.registry import build_model
from common.models.snapshot import Snapshot

SOURCE = """\
import coldframe, torch
from torch import nn
from torch.nn import functional as F
SHARED = {shared}
class Mine(coldframe.Model):
    batched = {batched}
    def __init__(self, dim):
        super().__init__(dim)
        self.layer = {layer}
    def initial_weights(self, random):
        return {{"w": {weights}}}
    def adapt(self, weights, items, ratings):
        return {adapt}
    def predict(self, weights, user, item):
        return {predict}
"""
PARTS = {
    "shared": "nn.Dropout(0.5)",
    "batched": True,
    "layer": "nn.Sequential(nn.Dropout(0.5))",
    "weights": "torch.ones(64) / 64",
    "adapt": "weights['w']",
    "predict": "user.sum()",
}
DROPOUTS = [
    {"adapt": "self.layer(weights['w'])"},
    {"adapt": "self.layer(weights['w'])", "batched": False},
    {"predict": "self.layer(user).sum()"},
    {"predict": "self.layer(user).sum()", "batched": False},
    {"predict": "SHARED(user).sum()"},
    {"predict": "nn.Dropout(0.5)(user).sum()"},
    {"predict": "F.dropout(user, 0.5).sum()"},
    {"predict": "torch.dropout(user, 0.5, self.training).sum()"},
]


@pytest.fixture
def plugin(tmp_path):
    def write(**parts):
        (tmp_path / "mine.py").write_text(SOURCE.format(**PARTS | parts))
        return str(tmp_path / "mine.py")

    return write


def snapshot_of(file):
    model, features = build_model(ModelSettings(method=file, dim=4)), np.ones((30, 1), np.float32)
    layout = Layout.of(model, features, 6)
    parameters = layout.views(np.zeros(layout.size, np.float32))
    return Snapshot(model, parameters | model.initial_weights(np.random.default_rng(0)), features)


def histories_of(sizes):
    users = np.arange(len(sizes))
    items = np.concatenate([np.arange(size) for size in sizes])
    return Histories.build(users, np.repeat(users, sizes), items, np.full(len(items), -2.0))


def gradients(snapshot, sizes, round_number=0):
    histories, owners = histories_of(sizes), np.argsort(sizes, kind="stable")[::-1]
    sets = draw_sets(histories, owners, snapshot.model.settings, 30, 0, round_number)
    return weight_gradients(snapshot, Episodes(histories, owners, *sets))[owners.argsort()]


@pytest.mark.parametrize("parts", DROPOUTS, ids=str)
def test_dropout_is_each_users_own_in_training_and_off_in_prediction(plugin, parts):
    state = torch.get_rng_state()
    snapshot = snapshot_of(plugin(**parts))
    found = gradients(snapshot, [2, 2, 2, 2])
    # Each user is asked for one rating, so a dropped entry of the weight has no gradient.
    dropped = found == 0
    assert 0.35 < dropped.float().mean() < 0.65
    assert not dropped[0].equal(dropped[1])
    assert not dropped.equal(gradients(snapshot, [2, 2, 2, 2], round_number=1) == 0)
    assert gradients(snapshot, [9, 2, 20, 2, 2, 3])[1].equal(found[1])
    pairs = np.arange(3).repeat(2), np.arange(6)
    assert inference.predict(snapshot, histories_of([2, 2, 5]), *pairs) == pytest.approx(1)
    assert gradients(snapshot, [2, 2, 2, 2]).equal(found)
    assert torch.get_rng_state().equal(state)


def test_what_a_prediction_still_draws_does_not_depend_on_who_else_is_asked(plugin):
    snapshot = snapshot_of(plugin(predict="(user * torch.rand(64)).sum()"))
    histories = histories_of([2, 2, 5])
    together = inference.predict(snapshot, histories, np.arange(3).repeat(2), np.arange(6))
    alone = inference.predict(snapshot, histories, np.array([1]), np.array([3]))
    assert together[3] == pytest.approx(alone[0])


@pytest.mark.parametrize(
    "parts",
    [
        {
            "layer": "nn.TransformerEncoderLayer(2 + dim, 2, 8, 0.5)",
            "adapt": "self.layer(items)[:, 0].mean() * weights['w']",
        },
        {
            "adapt": "F.scaled_dot_product_attention(*[items[None]] * 3, dropout_p=0.5).sum() / 6",
            "predict": "user * weights['w'].sum()",
        },
        {
            "layer": "nn.GRU(2 + dim, 3, 2, dropout=0.5)",
            "adapt": "self.layer(items)[0].mean() * weights['w']",
            "batched": False,
        },
    ],
    ids=["transformer", "attention", "recurrent"],
)
def test_layers_with_dropout_inside_predict_as_they_do_without_it(plugin, parts):
    without = {name: str(part).replace("0.5", "0.0") for name, part in parts.items()}
    ours, plain = snapshot_of(plugin(**parts)), snapshot_of(plugin(**without))
    asked = histories_of([3, 3, 5]), np.arange(3), np.arange(3)
    assert inference.predict(ours, *asked) == pytest.approx(
        inference.predict(plain, *asked), abs=1e-6
    )
    assert not gradients(ours, [8, 8]).allclose(gradients(plain, [8, 8]))


def test_a_seed_repeats_a_run_whose_layers_torch_initialises(plugin, train_small):
    file = plugin(
        layer="nn.Sequential(nn.Linear(2 + dim, 8), nn.Dropout(0.3))",
        weights="nn.Linear(8, 1).weight[0]",
        adapt="ratings.mean()",
        predict="user + item[1] + self.layer(item) @ weights['w']",
    )
    options = {"method": file, "privacy": "none", "rounds": 2, "cohort": 16, "dim": 4, "seed": 0}
    scores = []
    for nodes in (1, 2):
        state = torch.manual_seed(nodes).get_state()
        scores.append(train_small(**options, nodes=nodes).metrics["rmse"])
        assert torch.get_rng_state().equal(state)
    assert scores[0] == pytest.approx(scores[1], abs=1e-6)


@pytest.mark.parametrize("batched", [True, False])
@pytest.mark.parametrize(
    ("parts", "advice"),
    [
        ({"layer": "nn.BatchNorm1d(6)", "adapt": "self.layer(items)"}, "nn.LayerNorm"),
        ({"layer": "nn.BatchNorm1d(6, track_running_stats=False)"}, "nn.LayerNorm"),
        ({"predict": "nn.BatchNorm1d(6)(item[None]).sum()"}, "nn.LayerNorm"),
        ({"layer": "nn.InstanceNorm1d(6, track_running_stats=True)"}, "nn.LayerNorm"),
        (
            {"layer": "nn.utils.spectral_norm(nn.Linear(6, 6))", "adapt": "self.layer(items)"},
            "call .eval",
        ),
        ({"predict": "item[1] if item[1] > 0 else item[2]"}, "torch.where"),
    ],
)
def test_what_cannot_work_gets_advice_that_is_true(plugin, parts, advice, batched):
    with pytest.raises(coldframe.InputError, match=advice) as refusal:
        snapshot_of(plugin(**parts, batched=batched))
    assert "batched = False" not in str(refusal.value)


@pytest.mark.parametrize(
    "layer",
    [
        "nn.LayerNorm(6)",
        "nn.BatchNorm1d(6).eval()",
        "nn.utils.spectral_norm(nn.Linear(6, 6)).eval()",
    ],
)
def test_the_advised_layers_train(plugin, layer):
    snapshot = snapshot_of(plugin(layer=layer, adapt="self.layer(items)[0, 0] * weights['w']"))
    assert gradients(snapshot, [4, 4]).abs().min() > 0


NOTEBOOK = """
import coldframe, torch
used, unrelated = torch.nn.Dropout(0.5), torch.nn.BatchNorm1d(6)

class Mine(coldframe.Model):
    def adapt(self, weights, items, ratings):
        return used(ratings).mean()

    def predict(self, weights, user, item):
        return user
"""


def test_only_the_layers_that_a_class_uses_count_among_a_notebooks(monkeypatch):
    monkeypatch.setitem(sys.modules, "notebook", notebook := ModuleType("notebook"))
    exec(NOTEBOOK, vars(notebook))
    monkeypatch.setattr(plugins, "_classes", {"Mine": (notebook.Mine, "")})
    assert modules_of(notebook.Mine(4)) == [notebook.used]
