"""A researcher's own model in plain autograd, against the same model in pfl."""

from benchmarks import pfl
from benchmarks.section import ROOT, Check, Options

TARGET = 2


def run(options: Options) -> list[Check]:
    autograd = {label: way for label, way in pfl.VARIANTS.items() if way[0] != "by hand"}
    cases, method = [(data, 128) for data in options.datasets], ROOT / "examples/own_model.py"
    return pfl.compare(
        options, "a plug-in", cases, autograd, TARGET, "attentive_head", method=method
    )
