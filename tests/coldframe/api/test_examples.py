"""The examples in the public docstrings, and in the page on notebooks, run as they are written."""

import doctest
import inspect
import re
from pathlib import Path

import pandas as pd
import pytest

import coldframe
from coldframe.api_page import public_objects

PUBLIC = dict(public_objects())
SLOW = {"coldframe.audit", "coldframe.report"}


@pytest.fixture(scope="module")
def folder_of_runs(tmp_path_factory, small_frame):
    """What the reference page says that the examples assume."""
    folder = tmp_path_factory.mktemp("examples")
    coldframe.train(small_frame, out=folder / "run")
    quick = {"dim": 8, "rows": 200, "epochs": 2, "l2": 0.01, "weight": 0.1, "picture": False}
    coldframe.transfer(out=folder / "transferred", **quick)
    return folder


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW))
        for name, found in PUBLIC.items()
        if ">>>" in (found.__doc__ or "")
    ],
)
def test_an_example_gives_what_it_shows(name, folder_of_runs, small_frame, monkeypatch):
    monkeypatch.chdir(folder_of_runs)
    known = {"coldframe": coldframe, "ratings": small_frame.copy(), "__name__": "__main__"}
    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, known, name, None, 0)
    report = []
    assert not doctest.DocTestRunner().run(example, out=report.append).failed, "".join(report)


def test_every_public_function_explains_its_arguments_and_has_an_example():
    for name, found in PUBLIC.items():
        if inspect.isfunction(found) and name.startswith("coldframe."):
            code = found.__code__
            for argument in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]:
                assert f" {argument}: " in found.__doc__, (name, argument)
            assert ">>>" in found.__doc__, name


@pytest.mark.slow
def test_the_notebook_page_runs(small_frame, tmp_path, monkeypatch):
    page = (Path(__file__).parents[3] / "docs/how-to/notebook.md").read_text()
    monkeypatch.chdir(tmp_path)
    small_frame.to_csv("ratings.csv", index=False)
    notebook = {"__name__": "__main__"}
    for cell in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        if "tensorboard" not in cell:
            exec(cell, notebook)
    assert pd.read_csv("rounds.csv")["round"].tolist() == [*range(1, 21)]
    assert len(notebook["study"].results) == 4
