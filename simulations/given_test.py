"""Joining the ratings of `--test` to an experiment."""

from dataclasses import replace

import numpy as np

from common.arrays import Texts
from common.data.catalogue import positions, with_missing
from common.data.reader import require_values
from common.data.tables import Ratings
from common.errors import InputError
from simulations.experiment import Experiment, Part


def with_test(experiment: Experiment, test: Ratings) -> Experiment:
    """The test file's own users and items go last, so that it cannot move the model."""
    require_values(test, "--test")
    assert test.values is not None
    rows = experiment.rows
    user_ids: Texts = with_missing(experiment.user_ids, test.user_ids)
    catalogue = experiment.catalogue.covering(test.item_ids)
    users = positions(test.user_ids, user_ids)[test.users]
    items = positions(test.item_ids, catalogue.ids)[test.items]
    pairs = users.astype(np.int64) << 32 | items
    seen = np.isin(pairs, rows.users.astype(np.int64) << 32 | rows.items)
    if seen.all():
        raise InputError("every rating of --test is also in --data: give only the training part")
    if users.min() >= experiment.roster and items.min() >= experiment.released_items:
        raise InputError(
            "--test shares no user and no item with --data: are its ids spelled alike?"
        )
    # A rating that was trained on would flatter every score, so it is not tested.
    order = np.argsort(pairs)
    order = order[~seen[order]]
    joined = replace(
        rows,
        users=np.concatenate([rows.users, users[order]]),
        items=np.concatenate([rows.items, items[order]]),
        values=np.concatenate([rows.values, test.values[order]]),
        parts=np.concatenate([rows.parts, np.full(len(order), Part.TEST, dtype=np.int8)]),
    )
    facts = experiment.facts | {"test_pairs_in_training": int(seen.sum())}
    return replace(experiment, rows=joined, user_ids=user_ids, catalogue=catalogue, facts=facts)
