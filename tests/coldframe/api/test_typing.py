"""`mypy --strict` on a user's script, against the unpacked wheel."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
RIGHT = """
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

import coldframe
from coldframe import Run, train
from coldframe.options import TrainOptions

class Mine(coldframe.Model):
    def adapt(self, weights: Mapping[str, Tensor], items: Tensor, ratings: Tensor) -> Any:
        return ratings.mean()

    def predict(self, weights: Mapping[str, Tensor], user: Any, item: Tensor) -> Tensor:
        return item[1]

def log(record: coldframe.RoundRecord) -> None:
    print(record.round + 1)

frame = pd.DataFrame()
shared: TrainOptions = {"epsilon": 4, "split": "random"}
run: Run = train(frame, items=frame, method=Mine, out=Path("run"), seed=None, on_round=log)
print(train(**shared).describe(), run.metrics["rmse"], run.privacy.epsilon, run.summary["rounds"])
coldframe.load("run").predict(frame, history=frame, user_column="who")
plan = coldframe.plan("ml-100k", privacy="central")
print(plan.rounds + 1, plan.upper(), coldframe.epsilon("gaussian", epsilon=1)["delta"])
coldframe.sweep(frame, method=["fedmf", Mine], epsilon=np.arange(1.0, 3), dim=8, out="study")
coldframe.transfer("demo-target", [coldframe.features(epsilon=4)], l2=[0.1, 1], model="lightgcn")
coldframe.deploy.up("here", nodes=2, budget=4, epsilon=1)
coldframe.flower.client_app(frame, roster=["ann"], items=frame, scale="1:5", epsilon=4)
"""
WRONG = [
    "coldframe.train(epsilom=4)",
    'coldframe.train(epsilon="high")',
    "coldframe.train(epsilon=[1, 8])",
    'coldframe.train(split="randon")',
    "coldframe.train(privacy=Mine)",
    "coldframe.train(on_round=len)",
    "coldframe.trian()",
    "coldframe.plan().round",
    'coldframe.sweep(dim=["wide"], out="study")',
    'coldframe.load("run").predict(frame, user_colum="who")',
    'coldframe.transfer(model="metafrs")',
    'coldframe.audit("run", item=frame)',
    "coldframe.deploy.up(budgett=1)",
    "run.privacy.epsilom",
]


@pytest.mark.slow
def test_a_right_script_passes_and_each_mistake_is_an_error(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    (tmp_path / "script.py").write_text(RIGHT + "\n".join(WRONG) + "\n")
    # mypy treats PYTHONPATH as it does site-packages: a package there needs its py.typed.
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", "--no-error-summary", "script.py"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        capture_output=True,
        text=True,
    )
    errors = [line.split(":")[:2] for line in checked.stdout.splitlines() if ": error:" in line]
    first = RIGHT.count("\n") + 1
    expected = {("script.py", str(first + number)) for number in range(len(WRONG))}
    assert {*map(tuple, errors)} == expected, checked.stdout + checked.stderr
