"""Classes as plug-ins. They are made by `exec`, so that as in a notebook they have no file."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

import coldframe
from common import plugins
from common.fingerprint import fingerprint

EXAMPLES = Path(__file__).parents[3] / "examples"
CELL = """
import coldframe, torch
CONFIG, CALLS = {"damping": 3.0}, []

def damped(errors):
    return errors.sum() / (len(errors) + CONFIG["damping"])

class Damped(coldframe.Model):
    scale = torch.ones(())

    def adapt(self, weights, items, ratings):
        CALLS.append(len(ratings))
        return damped(torch.sub(ratings, items[:, 1]))

    def predict(self, weights, user, item):
        return user + self.scale * item[1]
"""


def cell(source, name="Damped"):
    exec(source, notebook := {"__name__": "__main__"})
    return notebook[name]


@pytest.fixture(autouse=True)
def new_session(monkeypatch):
    monkeypatch.setattr(plugins, "_classes", {})
    return plugins._classes.clear


@pytest.fixture
def one_bit():
    return cell((EXAMPLES / "own_mechanism.py").read_text(), "OneBit")


def test_classes_give_what_their_files_give(train_small, small_data, small_frame, one_bit):
    files = {"method": EXAMPLES / "own_model.py", "privacy": EXAMPLES / "own_mechanism.py"}
    classes = {"method": cell(files["method"].read_text(), "AttentiveHead"), "privacy": one_bit}
    same = {"seed": 0, "trains": "all", "rounds": 2}
    by_file, by_class = (
        train_small(method=code["method"], privacy="none", **same) for code in (files, classes)
    )
    assert by_class.metrics == by_file.metrics
    pairs = small_frame[["user", "item"]][:20]
    predicted = [
        coldframe.load(run.path).predict(pairs, small_frame) for run in (by_file, by_class)
    ]
    assert predicted[0].equals(predicted[1])
    plans = [coldframe.plan(small_data, **code, **same) for code in (files, classes)]
    assert plans[0].noise_multiplier == plans[1].noise_multiplier
    assert plans[1].privacy.declared_by_plugin
    assert coldframe.epsilon(one_bit, noise_multiplier=4, uploads=2)["pure_epsilon"] == 1
    stored = {path.suffix for path in by_class.path.rglob("*.*")}
    assert stored <= {".json", ".safetensors", ".html", ""}


def test_a_later_session_needs_the_same_class(train_small, small_frame, new_session, cli, one_bit):
    run = train_small(method=cell(CELL), privacy=one_bit)
    expected, name = run.recommend(small_frame, top=2), run.summary["method"]
    new_session()
    run = coldframe.load(run.path)
    assert name in run.describe()
    with pytest.raises(coldframe.InputError, match=r"call coldframe.allow\(Damped\)"):
        run.recommend(small_frame)
    assert "save it in a .py file" in cli("audit", run.path).err
    coldframe.allow(edited := cell(CELL.replace("user + self", "user - self")))
    with pytest.raises(coldframe.InputError, match=f"differs.*in_place_of='{name}'"):
        run.recommend(small_frame)
    coldframe.allow(cell(CELL))
    assert run.recommend(small_frame, top=2).equals(expected)
    coldframe.allow(edited, in_place_of=name)
    assert not run.recommend(small_frame, top=2).equals(expected)


def test_a_changed_value_cannot_silently_change_an_earlier_run(train_small, small_frame):
    run = train_small(method=(kind := cell(CELL)))
    assert kind.adapt.__globals__["CALLS"]  # The model's own log is no change.
    config = kind.adapt.__globals__["CONFIG"]
    config["damping"] = 30.0
    with pytest.raises(coldframe.InputError, match="has changed since"):
        run.recommend(small_frame)
    config["damping"] = 3.0
    assert len(run.recommend(small_frame, top=1)) == 240


def test_a_global_counts_though_the_model_keeps_it_under_the_same_name():
    source = "rate = {}\nclass A:\n def __init__(self): self.rate = rate"
    assert len({fingerprint(cell(source.format(rate), "A")) for rate in (1, 2)}) == 2


def test_other_networks_in_the_notebook_are_left_alone(train_small, monkeypatch):
    other = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2))
    monkeypatch.setattr(sys.modules["__main__"], "other", other, raising=False)
    assert train_small(method=cell(CELL)).metrics["rmse"] < 2
    with pytest.raises(coldframe.InputError, match="BatchNorm1d cannot be used"):
        train_small(method=cell(CELL.replace("3.0}", '3.0, "net": torch.nn.BatchNorm1d(2)}')))


def test_a_layer_that_the_notebook_holds_counts_by_its_weights():
    source = CELL.replace("torch.ones(())", "torch.nn.Linear(9, 9)")
    assert fingerprint(cell(source)) != fingerprint(cell(source))


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ("    scale =", '    """Words."""\n\n    # More.\n    scale =', True),
        ("import coldframe, torch", 'import coldframe; torch = __import__("torch")', True),
        ("CALLS = ", "CALLS = UNUSED = ", True),
        ("3.0", "4.0", False),
        ("errors.sum()", "errors.mean()", False),
        ("items[:, 1]", "items[:, 2]", False),
        ("torch.ones", "torch.zeros", False),
    ],
)
def test_a_fingerprint_follows_behaviour_and_not_layout(old, new, same):
    assert old in CELL
    assert (fingerprint(cell(CELL)) == fingerprint(cell(CELL.replace(old, new)))) == same


def test_a_fingerprint_is_the_same_in_another_process():
    source = "TAGS = {*'abcdef'}\nclass A:\n def f(self, x): return x in {'p', 'q', 'r'} or TAGS\n"
    script = f"{source}from common.fingerprint import fingerprint; print(fingerprint(A))"
    there = subprocess.check_output([sys.executable, "-c", script], cwd=EXAMPLES.parent, text=True)
    assert there.strip() == fingerprint(cell(source, "A"))


def test_a_sweep_takes_classes_made_by_a_function(small_data, tmp_path, one_bit):
    def shifted(shift):
        class Shifted(cell(CELL)):
            def predict(self, weights, user, item):
                return super().predict(weights, user, item) + shift

        return Shifted

    axes = {"method": [shifted(0), shifted(1)], "privacy": one_bit, "seed": 0}
    study = coldframe.sweep(small_data, **axes, reference=False, out=tmp_path)
    assert study.results["rmse"].nunique() == 2
    assert repr(study) == f"<Study in {tmp_path}; 2 trial(s) of train over method; 0 failed>"
    assert coldframe.sweep(small_data, out=tmp_path, resume=True).results.equals(study.results)


@pytest.mark.slow
def test_an_audit_catches_a_class_that_adds_no_noise(train_small, small_data, one_bit):
    class Leaky(one_bit):
        def randomise(self, vectors, noise_multiplier, noise):
            return vectors

    for kind, faulty in ((one_bit, False), (Leaky, True)):
        run = train_small(method=cell(CELL), privacy=kind, epsilon=1)
        assert bool(coldframe.audit(run.path, small_data)["faults"]) == faulty


def test_what_cannot_work_is_refused_before_anything_is_written(small_data, tmp_path, one_bit):
    kind, out = cell(CELL), tmp_path / "out"
    elsewhere = "only in this process.*save the class in a .py file"
    for call, options, message in [
        (coldframe.train, {"method": kind, "engine": "ray"}, elsewhere),
        (coldframe.sweep, {"privacy": ["laplace", one_bit], "engine": "ray"}, elsewhere),
        (coldframe.train, {"method": one_bit}, "OneBit must be a subclass of coldframe.Model"),
        (coldframe.train, {"privacy": kind}, "Damped must be a subclass of coldframe.Mechanism"),
        (coldframe.train, {"privacy": one_bit()}, "the class OneBit, not an instance"),
        (coldframe.train, {"method": coldframe.Model}, "Model must define adapt, predict"),
    ]:
        with pytest.raises(coldframe.InputError, match=message):
            call(small_data, **options, out=out)
    with pytest.raises(coldframe.InputError, match=elsewhere):
        coldframe.deploy.init(out, method=kind)
    assert not out.exists()
