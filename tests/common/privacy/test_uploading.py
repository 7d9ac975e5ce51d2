import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from common.algorithms.planning import make_plan
from common.autodiff.ragged import Ragged
from common.config.train import TrainConfig
from common.errors import InputError
from common.privacy.noise import Noise
from common.privacy.uploading import upload
from common.updates import Block, Updates

SIZE = 11


class Silent(Noise):
    """Adds nothing, and notes how many users each draw was for."""

    def __init__(self):
        super().__init__(np.random.default_rng(0))
        self.draws = []

    def laplace(self, values, scale, draws=1):
        self.draws.append(draws)
        return values

    def gaussian(self, values, sigma):
        return values


def plan_for(users=50, **options):
    return make_plan(TrainConfig.build({"trains": "all"} | options), users, 4, SIZE, 0)


def updates_of(values, device="cpu"):
    """Each user has rows 3 and 1 of a table of 4 by 2, a row that is none, and 3 dense entries."""
    values = torch.tensor(values, dtype=torch.float32, device=device).reshape(-1, 7)
    rows = torch.tensor([3, 1, 4], device=device).repeat(len(values))
    table = torch.nn.functional.pad(values[:, :4], (0, 2)).reshape(-1, 2)
    users = Ragged(np.full(len(values), 3), device)
    return Updates(SIZE, [Block(0, 4, table, rows, users), Block.dense(8, values[:, 4:])])


def send(plan, values, noise=None, device="cpu", **options):
    updates = updates_of(values, device)
    batches = [(np.arange(len(updates)), updates)]
    return upload(plan, batches, (len(updates), SIZE), plan.clip, noise or Silent(), **options)


@pytest.mark.parametrize(("privacy", "order"), [("laplace", 1), ("gaussian", 2), ("central", 2)])
@pytest.mark.parametrize("adaptive_clip", [False, True])
@given(values=st.lists(st.floats(width=32), min_size=7, max_size=7), clip=st.floats(1e-6, 1e6))
def test_no_update_is_longer_than_one_clip(privacy, order, adaptive_clip, values, clip):
    plan = plan_for(
        privacy=privacy, noise_multiplier=1, rounds=1, clip=clip, adaptive_clip=adaptive_clip
    )
    sent, _ = send(plan, values)
    assert np.linalg.norm(sent.astype(np.float64), order) <= 1


def test_clipping_keeps_direction_and_leaves_short_updates_alone():
    sent, tally = send(plan_for(clip=2), [[8, 0, 0, -4, 0, 0, 4], [0, 1, 0, 0, 0, 0, 0]])
    np.testing.assert_allclose(sent, [0, 0, 0, -0.25, 0, 0, 0.5, 0.5, 0, 0, 0.25], atol=1e-4)
    assert (tally.users, tally.clipped) == (2, 1)


@pytest.mark.parametrize("privacy", ["laplace", "privunit", "central", "paper", "none"])
def test_a_broken_update_is_sent_as_no_update_and_counted(privacy):
    plan, good = plan_for(privacy=privacy, seed=0, rounds=1), [0.1] * 7
    broken, tally = send(plan, [[np.nan, 1, 1, 1, 1, 1, np.inf], good], plan.noise(0, 0))
    empty, _ = send(plan, [[0] * 7, good], plan.noise(0, 0))
    assert tally.non_finite == 1
    assert np.isfinite(broken).all()
    np.testing.assert_array_equal(broken, empty)


def test_under_central_a_user_with_no_data_adds_nothing_even_to_the_clips_vote():
    sent, _ = send(plan_for(privacy="central", rounds=1, adaptive_clip=True), [0] * 7)
    assert len(sent) == SIZE + 1
    assert not sent.any()


def test_rows_that_a_user_never_touched_are_noised_too():
    plan = plan_for()
    assert send(plan, [0] * 7, plan.noise(0, 0))[0].all()


@pytest.mark.parametrize(
    ("options", "may_sum", "draws"),
    [({}, True, {3}), ({}, False, {1}), ({"privacy": "paper"}, True, {1})],
)
def test_noise_is_summed_only_where_that_is_valid(options, may_sum, draws):
    noise = Silent()
    send(plan_for(**options), [[1] * 7] * 3, noise, may_sum_noise=may_sum)
    assert set(noise.draws) == draws


def test_sampled_uploads_are_noised_apart_and_sent_in_roster_order():
    plan, noise = plan_for(upload="sampled", sample_size=2), Silent()
    rows = torch.tensor([[1.0, 0], [0, -1], [0, 0]])
    batches = [(np.array([2, 0, 1]), Updates(2, [Block.dense(0, rows)]))]
    sent, _ = upload(plan, batches, (3, SIZE), 1.0, noise, may_sum_noise=True)
    np.testing.assert_allclose(sent, [[0, -1], [0, 0], [1, 0]], atol=1e-4)
    assert noise.draws == [1]


def test_paper_clips_each_coordinate_and_scales_noise_to_the_mean_gradient():
    plan, values = plan_for(privacy="paper", seed=0), [7, 0, 0, 0, 0, 0, 0]
    sent = np.array([send(plan, values, plan.noise(trial, 0))[0] for trial in range(600)])
    assert not sent[:, [0, 1, 4, 5]].any()
    assert sent[:, 6].mean() == pytest.approx(0.4, abs=0.02)
    assert np.abs(sent[:, 8:]).mean() == pytest.approx(0.1, rel=0.1)
    padded = plan_for(privacy="paper", pseudo_items=40)
    assert send(padded, values, padded.noise(0, 0))[0].all()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.parametrize("privacy", ["laplace", "privunit", "central", "paper", "none"])
def test_cuda_sends_the_same_upload(privacy):
    plan = plan_for(privacy=privacy, seed=0, rounds=1, noise_multiplier=float(privacy != "none"))
    values = np.random.default_rng(0).normal(size=(5, 7)).tolist()
    found, expected = (send(plan, values, plan.noise(0, 0), d)[0] for d in ("cuda", "cpu"))
    np.testing.assert_allclose(found, expected, atol=1e-4)


@given(
    users=st.integers(1, 300),
    rounds=st.none() | st.integers(1, 40),
    uploads=st.none() | st.integers(1, 5),
    trains=st.sampled_from(["all", "selected"]),
)
def test_no_user_is_scheduled_more_often_than_the_account_says(users, rounds, uploads, trains):
    plan = plan_for(users, rounds=rounds, uploads=uploads, trains=trains, noise_multiplier=1)
    cohorts = [plan.draw_cohort(number) for number in range(plan.rounds + 3)]
    assert np.bincount(np.concatenate(cohorts), minlength=1).max() <= plan.budget.steps
    assert plan.budget.steps <= (uploads or plan.budget.steps)
    assert plan.rounds == (rounds or plan.rounds)


def test_rounds_that_need_more_uploads_than_allowed_are_refused():
    with pytest.raises(InputError, match="need 4"):
        plan_for(rounds=20, cohort=10, uploads=2)


def test_central_sampling_is_poisson_and_owes_nothing_to_the_public_seed():
    plan = plan_for(200, privacy="central", sample_rate=0.1, rounds=500, noise_multiplier=1)
    sizes = [len(plan.draw_cohort(number)) for number in range(500)]
    assert np.mean(sizes) == pytest.approx(20, abs=1.2)
    assert np.var(sizes) == pytest.approx(18, rel=0.4)
    assert not np.array_equal(plan.draw_cohort(0), plan.draw_cohort(0))


def test_seeded_runs_with_other_settings_share_no_noise():
    first, again, other = (plan_for(seed=1, epsilon=e).noise(0, 0).uniform(1) for e in (1, 1, 2))
    assert first == again != other
