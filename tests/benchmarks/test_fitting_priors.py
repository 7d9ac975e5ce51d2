import numpy as np
import pytest

from benchmarks.priors import main, shown, verdict
from benchmarks.priors_direct import measured
from benchmarks.priors_profile import DROPPED, FITTED, Trial, profile
from benchmarks.priors_suite import Case, changed, prepared
from benchmarks.section import ROOT
from common.algorithms.empirical_bayes.priors import PRIORS, Priors
from simulations.experiment import Part

CASE = Case("synthetic long tail", "gaussian", 30)


def test_a_profile_sees_a_term_that_matters_and_one_that_is_idle():
    _, _, dropped = profile("history_share", 2, (Case("synthetic dense", "laplace", 1000),))
    assert dropped.mean > 2 * dropped.standard_error > 0
    assert not any(trial.losses.any() for trial in profile("factor_slope", 2, (CASE,)))
    assert Priors() == PRIORS


def test_a_change_ends_with_its_block_and_a_wrong_name_is_refused():
    with changed(bias_std=9.0):
        assert PRIORS.bias_std == 9
    assert Priors() == PRIORS
    with pytest.raises(TypeError), changed(bias_sd=9.0):
        pass
    with pytest.raises(SystemExit):
        main(["tiny"])


def test_a_gain_counts_only_beyond_two_standard_errors():
    worse = Trial(2, np.array([[1.0, 1.0]]))
    assert verdict(Trial(0.5, np.array([[-4.0, -6.0]])), worse) == "0.5"
    assert verdict(Trial(0.5, np.array([[-4.0, 0.0]])), worse) == "0.5 (within noise)"
    assert verdict(worse, worse) == "in use"


def test_only_validation_ratings_are_scored():
    experiment, _, scorer = prepared(CASE.data, 0)
    assert set(experiment.rows.parts) == {Part.TRAIN, Part.VALIDATION}
    assert set(experiment.rows.parts[scorer.chosen]) == {Part.VALIDATION}


def test_the_deviation_of_simulated_biases_is_measured():
    assert measured(CASE.data, 0)["bias_std"] == pytest.approx(0.45, rel=0.15)


def test_the_page_reports_every_fitted_constant_at_its_value():
    page = (ROOT / "docs/explanation/private-algorithm.md").read_text()
    assert set(DROPPED) <= set(FITTED)
    assert not [n for n in FITTED if f"| `{n}` | {shown(getattr(PRIORS, n))} |" not in page]
