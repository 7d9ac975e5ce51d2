import numpy as np
import pytest
from dp_accounting import get_sigma_gaussian
from scipy.stats import norm

import coldframe
from common.data.demo_domains import demo_domain
from common.privacy import feature_release
from common.privacy.bounds import overrun_claims
from common.privacy.noise import Noise
from simulations.transfer import audit

SOURCE = demo_domain("demo-source").ratings


def test_a_private_release_passes(tmp_path, monkeypatch):
    monkeypatch.setattr(audit, "PRIVATE_TRIALS", 2000)
    options = {"dim": 4, "epochs": 2, "l2": 0.03, "masked": 0, "picture": False}
    report = audit.audit_transfer(coldframe.transfer(out=tmp_path / "run", **options).path)
    assert 1 < report["epsilon_lower_bound"] < report["epsilon_claimed"] <= 8
    assert report["epsilon_provable"] == pytest.approx(6.3, abs=0.1)
    assert report["at_epsilon_1"]["epsilon_lower_bound"] < 1
    assert not report["faults"]
    # A canary that fills the clip is told apart as often as a Gaussian of this epsilon allows.
    allowed = norm.cdf(1 / get_sigma_gaussian(8, 1e-8) / 2**0.5)
    assert report["canary_auc"] == pytest.approx(allowed, abs=0.03)


def test_halved_noise_is_caught(monkeypatch):
    gaussian = Noise.gaussian
    monkeypatch.setattr(audit, "secret_stream", lambda seed: np.random.default_rng(0))
    monkeypatch.setattr(Noise, "gaussian", lambda self, x, sigma: gaussian(self, x, sigma / 2))
    assert overrun_claims(audit.private_canary(SOURCE, 1.0, 1e-5, dim=4))


def test_a_skipped_clip_is_caught(monkeypatch):
    monkeypatch.setattr(audit, "PRIVATE_TRIALS", 2000)
    monkeypatch.setattr(feature_release, "_divided", lambda vectors, norms: vectors)
    assert overrun_claims(audit.private_canary(SOURCE, 1.0, 1e-5, dim=4))


def test_linking_finds_a_shared_factor_and_nothing_in_independent_rows():
    generator, users = np.random.default_rng(0), np.repeat(np.arange(50), 8)
    items, tastes = generator.standard_normal((400, 64)), generator.standard_normal((50, 64))
    assert audit.linking_auc(tastes[users] * items, users) > 0.99
    assert audit.linking_auc(items, users) == pytest.approx(0.5, abs=0.03)


def test_raw_samples_are_linked_and_give_the_canary_away(tmp_path, monkeypatch):
    monkeypatch.setattr(audit, "RAW_TRIALS", 16)
    options = {"dim": 64, "epochs": 10, "l2": 0.03, "masked": 0, "weight": 0.5, "picture": False}
    run = coldframe.transfer(privacy="paper", out=tmp_path / "run", **options)
    report = audit.audit_transfer(run.path)
    assert report["epsilon_claimed"] is None
    assert report["linking_auc"] > 0.95
    assert report["canary_auc"] > 0.95
    assert report["epsilon_lower_bound"] > 0


def test_a_feature_file_needs_its_sources_data(tmp_path, monkeypatch):
    monkeypatch.setattr(audit, "PRIVATE_TRIALS", 50)
    coldframe.features(dim=4, epsilon=0.5, out=tmp_path / "a.features")
    with pytest.raises(coldframe.InputError, match="give --data"):
        audit.audit_transfer(tmp_path / "a.features")
    report = audit.audit_transfer(tmp_path / "a.features", "demo-source")
    assert report["epsilon_claimed"] == pytest.approx(0.5, rel=0.02)
