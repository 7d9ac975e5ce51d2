"""What a user sees of the API: names, help, reprs and the plan."""

import ast
import copy
import inspect
import pickle
import pydoc
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import coldframe
from coldframe import reference
from coldframe.api_page import api_page
from common.config.train import TrainConfig

ROOT = Path(__file__).parents[3]


def test_the_generated_files_are_current():
    """`python -m coldframe.reference` rewrites them."""
    assert (ROOT / "coldframe/options.py").read_text() == reference.options_module()
    assert (ROOT / "docs/reference/python-api.md").read_text() == api_page()


def test_type_checkers_and_dir_see_the_same_names():
    tree = ast.parse(Path(coldframe.__file__).read_text())
    typed = {
        alias.asname: node.module
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
        if alias.asname
    }
    assert typed == coldframe._EXPORTS | dict.fromkeys(coldframe._SUBMODULES, "coldframe")
    assert dir(coldframe) == sorted(typed)


def test_importing_loads_nothing_heavy_even_from_a_bundle_of_py_files(tmp_path):
    def not_code(folder, names):
        return [name for name in names if name == "__pycache__" or name.endswith(".typed")]

    for package in ("coldframe", "common", "client", "server", "simulations"):
        shutil.copytree(ROOT / package, tmp_path / package, ignore=not_code)
    script = (
        "import sys, coldframe; dir(coldframe); coldframe.options.TrainOptions; "
        "print(coldframe.__file__, *{'torch', 'ray', 'flwr', 'pandas'} & set(sys.modules))"
    )
    shown = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert shown.split() == [str(tmp_path / "coldframe/__init__.py")]


def test_help_and_the_signature_show_every_setting():
    parameters = inspect.signature(coldframe.train).parameters
    assert parameters.keys() == {*TrainConfig.model_fields, "progress", "on_round"}
    assert (parameters["dim"].default, parameters["privacy"].default) == (32, "laplace")
    assert "dim (int, default 32): Length of an embedding." in pydoc.render_doc(coldframe.train)
    assert "budget (float, default 8.0): The most" in pydoc.render_doc(coldframe.deploy)
    method = inspect.signature(coldframe.Run("anywhere").predict).parameters
    assert next(iter(method)) == "pairs"
    assert "user_column" in method


def test_a_plan_says_what_the_run_then_does_and_is_still_text(small_data, train_small):
    plan, run = coldframe.plan(small_data, epsilon=2), train_small(epsilon=2)
    assert plan.privacy == run.privacy
    assert plan.rounds == run.summary["rounds"]
    assert plan.uploads * plan.users == run.summary["client_updates"]
    assert (plan.epsilon, plan.noise_multiplier) == (
        run.privacy.epsilon,
        run.privacy.noise_multiplier,
    )
    assert isinstance(plan, str)
    assert "item biases" in plan.trains
    assert plan.startswith("Data")
    assert repr(plan) == f"{plan}"
    for twin in (copy.deepcopy(plan), pickle.loads(pickle.dumps(plan))):
        assert (twin, twin.rounds) == (plan, plan.rounds)
    assert coldframe.plan(small_data, privacy="none").epsilon is None


def test_a_run_shows_its_method_score_and_guarantee(train_small):
    run = train_small(epsilon=2)
    scored = f"metafrs; test RMSE {run.metrics['rmse']:.4f}; laplace: epsilon 2 at"
    assert repr(run).startswith(f"<Run in {run.path}; {scored}")
    assert "metafrs; laplace: epsilon 2" in repr(coldframe.load(run.path / "release"))
    assert repr(coldframe.Run("/nowhere")) == "<Run in /nowhere>"


def test_a_transfer_run_shows_its_score(tmp_path):
    quick = {"dim": 8, "epochs": 1, "l2": 0.01, "picture": False}
    run = coldframe.transfer("demo-target", out=tmp_path, **quick)
    assert f"; 0 source(s); hr@5 {run.summary['metrics']['hr@5']:.4f}; ndcg@5" in repr(run)


def test_a_statement_and_a_feature_set_show_their_guarantee():
    release = coldframe.features(epsilon=4, rows=200, dim=8)
    assert repr(release).startswith("<FeatureSet of 200 vectors of width 8; central: epsilon 4")
    assert repr(release.privacy).startswith("<Statement central: epsilon 4")


def test_a_misspelt_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="trian"):
        _ = coldframe.trian
