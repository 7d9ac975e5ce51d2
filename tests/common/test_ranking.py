import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from common.ranking import Candidates, SeenItems, ranking_metrics


def histories(lists, items):
    users = np.repeat(np.arange(len(lists)), [len(own) for own in lists])
    flat = np.array([item for own in lists for item in own], dtype=int)
    return SeenItems(users, flat, (len(lists), items))


def test_metrics_match_cases_worked_on_paper():
    metrics = ranking_metrics(np.array([0, 2, 6, 10]))  # first, third, seventh, eleventh
    assert metrics == pytest.approx(
        {
            "hr@5": 2 / 4,
            "ndcg@5": (1 + 1 / 2) / 4,
            "map@5": (1 + 1 / 3) / 4,
            "hr@10": 3 / 4,
            "ndcg@10": (1 + 1 / 2 + 1 / 3) / 4,
            "map@10": (1 + 1 / 3 + 1 / 7) / 4,
        }
    )


@given(st.lists(st.sets(st.integers(0, 9)), min_size=1, max_size=6))
def test_unseen_places_list_exactly_the_items_that_a_user_lacks(lists):
    known = histories(lists, 10)
    for user, own in enumerate(lists):
        places = np.arange(10 - len(own))
        found = known.unseen(np.full(len(places), user), places)
        assert found.tolist() == sorted(set(range(10)) - own)


def test_negatives_are_uniform_over_unseen_items():
    known = histories([[0, 1], [1, 2, 4]], 6)
    drawn = known.draw_unseen(np.ones(9000, int), np.random.default_rng(0))
    assert np.bincount(drawn) / 9000 == pytest.approx([1 / 3, 0, 0, 1 / 3, 0, 1 / 3], abs=0.02)


def test_candidates_have_99_distinct_unseen_negatives_or_all_there_are():
    known = histories([range(50), range(195)], 200)
    drawn = Candidates.draw(np.arange(2), np.array([7, 8]), known, np.random.default_rng(0))
    assert drawn.items[:, 0].tolist() == [7, 8]
    assert len(set(drawn.items[0, 1:]) - set(range(-1, 50))) == 99
    assert sorted(drawn.items[1, 1:]) == [-1] * 94 + [195, 196, 197, 198, 199]


@pytest.mark.parametrize("score", [0.0, 1.0, np.nan])
def test_a_model_that_scores_everything_alike_never_hits(score):
    known = histories([[0, 1, 2]], 150)
    drawn = Candidates.draw(np.array([0]), np.array([2]), known, np.random.default_rng(0))
    embeddings = torch.full((151, 2), score)
    assert drawn.sampled_ranks(embeddings).tolist() == [99]
    assert drawn.full_ranks(embeddings, histories([[0, 1]], 150)).tolist() == [147]


def test_ranks_match_a_plain_count():
    generator = np.random.default_rng(0)
    lists = [generator.choice(120, size, replace=False) for size in (3, 40, 9, 20)]
    users, held_out = np.array([0, 1, 3]), np.array([lists[user][0] for user in (0, 1, 3)])
    drawn = Candidates.draw(users, held_out, histories(lists, 120), generator)
    embeddings = torch.from_numpy(generator.standard_normal((124, 5)))
    scores = (embeddings[:4] @ embeddings[4:].T).numpy()
    sampled = drawn.sampled_ranks(embeddings)
    full = drawn.full_ranks(embeddings, histories([own[1:] for own in lists], 120))
    for row, (user, item) in enumerate(zip(users, held_out, strict=True)):
        better = set(np.flatnonzero(scores[user] > scores[user, item]))
        assert sampled[row] == len(better & set(drawn.items[row, 1:]))
        assert full[row] == len(better - set(lists[user]))
