import numpy as np
import pytest
import torch

from common.config.transfer import DomainSettings
from common.data.demo_domains import demo_domain
from common.data.tables import Ratings
from common.ranking import SeenItems
from common.transfer.domain import DomainLearner, Split, filtered, histories_of, search_l2


def pairs(histories):
    return set(zip(histories.users.tolist(), histories.items.tolist(), strict=True))


def trained(split, **settings):
    learner = DomainLearner(split, DomainSettings(dim=4, epochs=3, validate_every=1, **settings), 0)
    learner.trainer.run(learner.loss(0.01))
    learner.trainer.use_best()
    return learner


def test_a_split_holds_out_two_items_of_each_user():
    whole = histories_of(demo_domain("demo-target").ratings)
    split = Split.draw(whole, 0)
    validation, test = (
        set(zip(part.users.tolist(), part.items[:, 0].tolist(), strict=True))
        for part in (split.validation, split.test)
    )
    assert len(validation) == len(test) == 500
    assert len(split.train) == len(whole) - 1000
    assert pairs(split.train) | validation | test == pairs(whole)
    assert not {(u, i) for u, row in enumerate(split.test.items) for i in row[1:]} & pairs(whole)


@pytest.mark.parametrize("model", ["bprmf", "lightgcn"])
def test_changing_the_test_items_leaves_the_model_bit_identical(model):
    def learner(test_item):
        items = np.column_stack([np.arange(40) % 7, 7 + np.arange(40) % 5, 12 + np.arange(40)])
        items = np.column_stack([items, np.full(40, test_item)])
        whole = SeenItems(np.repeat(np.arange(40), 4), items.ravel(), (40, 150))
        return trained(Split.holding_out(whole, whole.starts, whole.starts + 3, 0), model=model)

    first, second = learner(60), learner(140)
    assert torch.equal(first.model.table, second.model.table)
    assert first.trainer.curve == second.trainer.curve


def test_a_user_with_every_item_is_left_out_and_one_with_a_single_item_trains():
    users, items = np.repeat([0, 1, 2], [10, 4, 1]), np.array([*range(10), 0, 1, 2, 3, 5])
    split = Split.draw(SeenItems(users, items, (3, 10)), 0)
    assert split.train.lengths.tolist() == [0, 2, 1]
    assert split.test.users.tolist() == [1]
    assert trained(split).model.table.isfinite().all()


def test_memory_follows_the_rows_and_not_users_times_items():
    users = np.concatenate([np.arange(100_000), [0, 0]])
    items = np.concatenate([np.arange(100_000) * 10, [5, 999_999]])
    split = Split.draw(SeenItems(users, items, (100_000, 1_000_000)), 0)
    embeddings = trained(split, model="lightgcn", batch_size=10**6).model.embeddings()
    assert 0 <= split.test.full_ranks(embeddings, split.seen)[0] < 1_000_000


def test_the_filters_keep_what_is_over_the_count_and_drop_unused_ids():
    ratings = Ratings(
        np.array(["a", "b", "c"], object),
        np.array(["x", "y", "z"], object),
        np.array([0, 0, 1, 1, 2, 2]),
        np.array([0, 1, 1, 2, 1, 2]),
    )
    kept = filtered(ratings, users_over=1, items_over=1)
    assert (kept.user_ids.tolist(), kept.item_ids.tolist()) == (["b", "c"], ["y", "z"])
    assert (kept.users.tolist(), kept.items.tolist()) == ([0, 0, 1, 1], [0, 1, 0, 1])


@pytest.mark.parametrize(("peak", "tried"), [(3, 3), (4, 4), (0, 5), (6, 5)])
def test_the_l2_search_walks_to_the_peak(peak, tried):
    found = search_l2(range(7), lambda l2: l2, lambda l2: -abs(l2 - peak))
    assert peak in found
    assert len(found) == tried
