import numpy as np
import pytest

from simulations.verdict import judge, over_runs

RANDOM_START = """
import torch
import coldframe


class Network(coldframe.Model):
    def initial_weights(self, random):
        return {"hidden": random.normal(size=(2 + self.dim, 8)), "out": random.normal(size=8)}

    def adapt(self, weights, items, ratings):
        return ratings.mean()

    def predict(self, weights, user, item):
        return user + torch.tanh(item @ weights["hidden"]) @ weights["out"]
"""


@pytest.mark.parametrize(
    ("trained", "untrained", "outcome"),
    [(0.8, 1.0, "helped"), (1.0, 2.0, "nothing"), (0.8, 0.8, "nothing"), (1.2, 2.0, "worse")],
)
def test_the_verdict_is_against_on_device_only(trained, untrained, outcome):
    errors = np.random.default_rng(0).normal(size=2000)
    users, truth = np.arange(2000) // 10, np.zeros(2000)
    verdict = judge(users, truth, trained * errors, untrained * errors, errors)
    assert (verdict["outcome"], verdict["helped"]) == (outcome, outcome == "helped")


def test_a_difference_within_chance_is_no_verdict():
    first, second = np.random.default_rng(1).normal(size=(2, 60))
    assert judge(np.arange(60), np.zeros(60), first, 3 * first, second)["outcome"] == "nothing"


def test_a_plug_in_left_at_its_random_start_is_worse_and_its_weights_are_named(
    train_small, tmp_path
):
    (file := tmp_path / "network.py").write_text(RANDOM_START)
    with pytest.warns(UserWarning, match=r"network\.py \(hidden, out\) stay as they begin"):
        run = train_small(method=file, dim=4, seed=0)
    text = " ".join(run.describe().split())
    assert "Federation made it worse" in text
    assert "Untrained hidden, out: still as they began" in text


def test_several_seeds_verdicts_are_counted():
    verdicts = [{"outcome": outcome} for outcome in ("worse", "helped", "helped")]
    assert over_runs(verdicts) == "helped (2 of 3 seeds); made it worse (1 of 3 seeds)"
