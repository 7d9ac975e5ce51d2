import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import ndcg_score

from common.metrics import Truth, mean_with_interval, score


def test_a_case_worked_out_on_paper():
    found = score(np.array([4, 4, 4, 9]), np.array([5.0, 3, 1, 2]), np.array([3.0, 4, 1, 2]))
    assert found["rmse"] == pytest.approx((5 / 4) ** 0.5)
    assert found["mae"] == pytest.approx(3 / 4)
    assert found["ndcg"] == pytest.approx((3 + 5 / np.log2(3) + 0.5) / (5 + 3 / np.log2(3) + 0.5))
    assert (found["count"], found["users"], found["ndcg_users"]) == (4, 2, 1)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(1, 5), st.integers(0, 3)), min_size=30))
def test_ndcg_matches_scikit_learn_for_mingled_users_ties_included(rows):
    users, ratings, predictions = np.array(rows).T
    groups = [users == user for user in np.flatnonzero(np.bincount(users) >= 2)]
    expected = [ndcg_score([ratings[own]], [predictions[own]], k=10) for own in groups]
    assert Truth(7 * users, ratings).ndcg_by_user(predictions) == pytest.approx(expected)


def test_a_constant_prediction_is_not_a_perfect_ranking():
    assert score(np.zeros(3, dtype=int), np.array([5.0, 3, 1]), np.ones(3))["ndcg"] < 0.9


def test_intervals_cover_the_truth_when_a_users_values_move_together():
    random, users = np.random.default_rng(0), np.repeat(np.arange(60), 8)
    draws = (random.normal(size=60)[users] + 0.3 * random.normal(size=480) for _ in range(600))
    covered = [low < 0 < high for _, low, high in (mean_with_interval(users, d) for d in draws)]
    assert 0.92 < np.mean(covered) < 0.975


def test_no_ratings_give_no_numbers():
    assert score(np.zeros(0, dtype=int), np.zeros(0), np.zeros(0))["rmse"] is None
