import shutil
import textwrap
from pathlib import Path

import numpy as np
import pytest
import torch

import coldframe
from common import consent
from common.autodiff.vector_products import VectorProducts
from common.config.model import ModelSettings
from common.data.histories import Histories
from common.models.episodes import draw_sets
from common.models.gradients import Episodes, user_gradients
from common.models.layout import Layout
from common.models.registry import build_model
from common.models.snapshot import Snapshot
from common.plugins import load_plugin
from common.storage import read_json, write_json

EXAMPLES = Path(__file__).parents[3] / "examples"
EXAMPLE = EXAMPLES / "own_model.py"
QUICK = {"privacy": "none", "rounds": 3, "dim": 4, "seed": 0}
MEAN = "return ratings.mean()"
BIAS = "return user + item[1]"


def source(adapt=MEAN, predict=BIAS, extra=""):
    return textwrap.dedent(f"""\
        import coldframe, torch
        class Mine(coldframe.Model):
            def adapt(self, weights, items, ratings): {adapt}
            def predict(self, weights, user, item): {predict}
            {extra}
        """)


@pytest.fixture
def plugin(tmp_path):
    def write(*parts, **named):
        (tmp_path / "mine.py").write_text(source(*parts, **named))
        return str(tmp_path / "mine.py")

    return write


@pytest.fixture
def forget(monkeypatch, tmp_path_factory):
    """Become another user, who has allowed nothing."""

    def become():
        monkeypatch.setenv("COLDFRAME_CACHE", str(tmp_path_factory.mktemp("cache")))
        monkeypatch.setattr(consent, "_allowed", set())

    return become


def histories_of(sizes, items):
    random, users = np.random.default_rng(0), np.arange(len(sizes))
    rated = np.concatenate([random.permutation(items)[:size] for size in sizes])
    return Histories.build(users, np.repeat(users, sizes), rated, random.uniform(-2, 2, len(rated)))


def test_batched_gradients_are_those_of_plain_autograd_on_one_user():
    settings = ModelSettings(method=str(EXAMPLE), dim=4, id_dropout=0, loss="mean")
    model, plain = build_model(settings), load_plugin(str(EXAMPLE), coldframe.Model)(4)
    features, histories = np.ones((30, 1), np.float32), histories_of([2, 9, 9, 10, 11, 20], 30)
    layout = Layout.of(model, features, 6)
    flat = np.random.default_rng(1).normal(0, 0.3, layout.size).astype(np.float32)
    snapshot, owners = Snapshot(model, layout.views(flat), features), np.arange(6)[::-1]
    sets = draw_sets(histories, owners, settings, 30, 0, 0)
    found = user_gradients(snapshot, layout, Episodes(histories, owners, *sets)).vectors()
    support, query = (
        [torch.tensor(part).split(lists.sizes.tolist()) for part in (lists.items, lists.ratings)]
        for lists in sets
    )
    for known, ratings, asked, held_out, ours in zip(*support, *query, found, strict=True):
        leaf = torch.tensor(flat, requires_grad=True)
        weights = layout.views(leaf)
        rows = torch.nn.functional.pad(
            weights["item_table"] + weights["item_encoder"], (1, 0), value=1
        )
        user = plain.adapt(weights, rows[known], ratings)
        predictions = torch.stack([plain.predict(weights, user, row) for row in rows[asked]])
        (predictions - held_out).square().mean().backward()
        np.testing.assert_allclose(ours, leaf.grad, atol=1e-5)


@pytest.mark.parametrize("shape", [(3,), (3, 3), (5, 3)])
@pytest.mark.parametrize("other", [(1,), (3,), (5,), (3, 3), (2, 3), (3, 2)])
def test_a_rerouted_product_equals_torchs_own_or_raises_as_it_does(shape, other):
    generator = torch.Generator().manual_seed(0)
    rows, operand = (torch.randn(size, generator=generator) for size in (shape, other))
    for left, right in ((rows, operand), (operand, rows), (rows, operand.double())):
        try:
            expected = left @ right
        except RuntimeError:
            with VectorProducts(rows), pytest.raises(RuntimeError):
                left @ right
        else:
            with VectorProducts(rows):
                found = left @ right
            torch.testing.assert_close(found, expected)


def test_items_times_a_vector_is_no_matrix_product():
    rows = torch.ones(5, 3, requires_grad=True)
    with VectorProducts(rows):
        found = rows @ torch.ones(3), torch.ones(5) @ rows
    assert all("Sum" in product.grad_fn.name() for product in found)


def test_supports_come_in_few_sizes_and_no_rating_is_lost_or_used_twice():
    histories = histories_of(np.arange(61), 80)
    owners, settings = (
        np.arange(61)[::-1],
        ModelSettings(method="any.py", id_dropout=0, max_history=50),
    )
    support, query = draw_sets(histories, owners, settings, 80, 0, 0)
    assert set(support.sizes) == {0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32}
    assert np.array_equal(support.sizes + query.sizes, np.minimum(owners, 50))
    keys = [np.repeat(owners, part.sizes) * 80 + part.items for part in (support, query)]
    assert not np.intersect1d(*keys).size


def test_a_model_that_cannot_bear_padding_loses_no_user(plugin, train_small):
    run = train_small(method=plugin(predict="return user + item[1] / item.norm()"), **QUICK)
    assert sum(record["non_finite"] for record in run.summary["curve"]) == 0


def test_a_model_may_change_its_ratings_in_place(plugin, train_small):
    changed, copied = (
        train_small(method=plugin(f"return (ratings.{method}(0.5) * items[:, 1]).mean()"), **QUICK)
        for method in ("sub_", "sub")
    )
    assert changed.metrics == copied.metrics


def test_an_inner_gradient_step_runs_batched(plugin, train_small):
    loss = "lambda head: (items @ head - ratings).square().mean()"
    step = f"return -torch.func.grad({loss})(0 * items[0])"
    run = train_small(method=plugin(step, "return item @ user / 2"), **QUICK)
    assert run.metrics["rmse"] < 1.2


def test_control_flow_needs_batched_false_and_gives_the_same_model(plugin, train_small):
    branching = "return ratings.mean() if ratings.mean() > 0 else 0 * ratings.mean()"
    with pytest.raises(coldframe.InputError, match=r"line 3.*batched = False"):
        train_small(method=plugin(branching), **QUICK)
    looped = train_small(method=plugin(branching, extra="batched = False"), **QUICK)
    batched = train_small(method=plugin("return ratings.mean().relu()"), **QUICK)
    assert looped.metrics["rmse"] == pytest.approx(batched.metrics["rmse"], abs=1e-5)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("def (", "SyntaxError"),
        ("import coldframe", "must define one coldframe.Model"),
        ("import coldframe\nclass M(coldframe.Model): pass", "must define adapt, predict"),
        (source(predict="return weights['absent']"), "line 4: KeyError"),
        (source(adapt="return items.mul_(2).mean()"), "line 3: RuntimeError"),
        (source(predict="return item"), "one number"),
        (source(predict="return item[1] / 0"), "not finite"),
        (source(extra="def initial_weights(self, random): return {'features': 1}"), "be called"),
        (None, "no such file"),
    ],
)
def test_a_faulty_file_is_explained_before_a_run_begins(text, cause, cli, tmp_path):
    if text:
        (tmp_path / "mine.py").write_text(text)
    outcome = cli("train", "--method", tmp_path / "mine.py", "--out", tmp_path / "run")
    assert outcome.code == 2
    assert cause in outcome.err
    assert not (tmp_path / "run").exists()


def test_a_later_edit_of_the_file_does_not_change_a_run(plugin, train_small, small_frame):
    run = train_small(method=plugin(), **QUICK)
    before = run.predict(small_frame[:5], small_frame)
    plugin(predict="return item[1]")
    consent._allowed.clear()  # As in a new process.
    assert coldframe.load(run.path).predict(small_frame[:5], small_frame).equals(before)
    assert (
        str(run.path.parent).encode() not in (run.path / "release/model.safetensors").read_bytes()
    )


def test_somebody_elses_run_executes_nothing_until_it_is_allowed(
    plugin, small_frame, forget, cli, tmp_path
):
    small_frame.to_csv(data := tmp_path / "ratings.csv", index=False)
    original = Path(plugin())
    run = coldframe.train(data, method=original, out=tmp_path / "run", **QUICK).path
    # As its maker could have written it: importing the file leaves a mark.
    copy, mark = run / "release" / "mine.py", tmp_path / "mark"
    for file in (original, copy):
        file.write_text(f"open({str(mark)!r}, 'w').close()\n{source()}")
    forget()
    predict = ("predict", run / "release", "--pairs", data, "--history", data)
    for command in (
        predict,
        ("recommend", run, "--history", data),
        ("evaluate", run, "--history", data, "--test", data),
        ("audit", run),
        ("export", run, "--out", tmp_path / "split"),
        ("train", "--resume", "--out", run),
    ):
        outcome = cli(*command)
        assert (outcome.code, mark.exists()) == (2, False), command
        assert "coldframe allow" in outcome.err
    assert coldframe.load(run).privacy.mechanism == "none"
    assert cli("allow", copy).code == 0
    assert (cli(*predict).code, mark.exists()) == (0, True)


def test_a_mechanism_that_only_the_stored_plan_names_is_refused_too(
    train_small, small_data, forget, tmp_path
):
    run = train_small(rounds=1)
    plan = read_json(path := run.path / "private/plan.json")
    plan["plan"]["budget"]["privacy"] = shutil.copy(EXAMPLES / "own_mechanism.py", str(tmp_path))
    write_json(path, plan)
    forget()
    with pytest.raises(coldframe.InputError, match="coldframe allow"):
        coldframe.audit(run.path, data=small_data)


@pytest.mark.slow
def test_the_example_is_audited(train_small, small_data):
    report = coldframe.audit(train_small(method=EXAMPLE, epsilon=2).path, data=small_data)
    assert report["epsilon_lower_bound"] <= report["epsilon_claimed"] <= 2
    assert report["rated_item_auc"] < 0.6


@pytest.mark.slow
def test_the_example_gives_the_same_model_on_ray(train_small):
    local, ray = (
        train_small(method=EXAMPLE, engine=name, nodes=2, **QUICK) for name in ("local", "ray")
    )
    assert ray.metrics["rmse"] == pytest.approx(local.metrics["rmse"], abs=1e-5)
