"""From a data set to an experiment. A rating's part depends on no other user's ratings."""

from dataclasses import replace
from typing import Any

import numpy as np

from common.arrays import Bools, Floats, Ints
from common.config.train import TrainConfig
from common.data.catalogue import Catalogue, positions, with_missing
from common.data.histories import Scale
from common.data.reader import require_values
from common.data.tables import Dataset, Ratings
from common.devices import edge_places
from common.errors import InputError
from common.randomness import keyed_uniform, stream
from simulations.experiment import SCENARIO_SPLITS, Experiment, Part, Rows
from simulations.given_test import with_test

NEW_SHARE = 0.2
FIRST_NEW_YEAR = 1998
QUERY_SIZE = 10
MELU_SIZES = (13, 100)
DEFAULT_VALIDATION_SHARE = 0.05
_MOST_VALIDATION = 50_000


def make_experiment(dataset: Dataset, test: Ratings | None, settings: TrainConfig) -> Experiment:
    experiment = _indexed(dataset, settings)
    seed = settings.split_seed if settings.split_seed is not None else settings.seed or 0
    rows = experiment.rows
    split = "given" if test is not None else settings.split
    if split == "random":
        drawn = keyed_uniform(rows.users, rows.items, seed, "test")
        rows.parts[drawn < settings.test_share] = Part.TEST
    elif split in SCENARIO_SPLITS:
        new_items = _new_items(dataset, experiment, seed)
        experiment = _with_scenarios(experiment, new_items, seed, melu=split == "melu")
    _keep_validation(experiment, settings, split, seed)
    if test is not None:
        experiment = with_test(experiment, test)
    counts = np.bincount(experiment.rows.parts, minlength=len(Part))
    if not counts[Part.TRAIN]:
        raise InputError(f"{dataset.name} is too small to split: try --set split=none")
    facts = {"split": split, "ratings": {part.name.lower(): int(counts[part]) for part in Part}}
    return replace(experiment, facts=experiment.facts | facts)


def _indexed(dataset: Dataset, settings: TrainConfig) -> Experiment:
    """Every rating trains. Rows are put in one order, whatever the file's was."""
    ratings, trust = dataset.ratings, dataset.trust
    require_values(ratings, dataset.name)
    assert ratings.values is not None
    table = dataset.items
    if table and not settings.item_features:
        table = replace(table, years=table.years * np.nan, tags=[()] * len(table.ids), numbers={})
    declared = Catalogue.of(table)
    catalogue = declared.covering(ratings.item_ids)
    user_ids = ratings.user_ids
    if trust:  # Not trustees: one user's private edges must not change the roster.
        user_ids = np.sort(with_missing(user_ids, trust.trusters))
    users = positions(ratings.user_ids, user_ids)[ratings.users]
    items = positions(ratings.item_ids, catalogue.ids)[ratings.items]
    order = np.argsort(users.astype(np.int64) << 32 | items, kind="stable")
    edges = edge_places(trust, user_ids, user_ids) or (users[:0], users[:0])
    parts = np.zeros(len(order), dtype=np.int8)
    rows = Rows(users[order], items[order], ratings.values[order], parts, *edges)
    low, high = dataset.scale or (float(rows.values.min()), float(rows.values.max()))
    facts: dict[str, Any] = {
        "name": dataset.name,
        "synthetic": dataset.synthetic,
        "items_from_ratings": len(catalogue) - len(declared),
        "scale_declared": dataset.scale is not None,
    }
    scale = Scale(low, high) if low < high else Scale(low - 1, high + 1)
    count = len(catalogue)
    return Experiment(rows, user_ids, len(user_ids), catalogue, count, count, scale, facts)


def _new_items(dataset: Dataset, experiment: Experiment, seed: int) -> Bools:
    """Those from 1998 on if they are a minority, else the newest fifth, else a random fifth."""
    ids = experiment.catalogue.ids
    years = np.full(len(ids), -np.inf)
    if dataset.items:
        years[positions(dataset.items.ids, ids)] = np.nan_to_num(dataset.items.years, nan=-np.inf)
    if 0 < np.mean(recent := years >= FIRST_NEW_YEAR) <= 1 / 3:
        return recent
    return _last_fifth(np.lexsort((stream(seed, "new items").random(len(ids)), years)))


def _last_fifth(order: Ints) -> Bools:
    return np.argsort(order) >= len(order) - round(NEW_SHARE * len(order))


def _with_scenarios(experiment: Experiment, new_items: Bools, seed: int, melu: bool) -> Experiment:
    rows = experiment.rows
    new_users = _last_fifth(stream(seed, "new users").permutation(experiment.roster))
    of_new_item = new_items[rows.items]
    groups = 2 * rows.users.astype(np.int64) + of_new_item
    ranks, sizes = _ranks(groups, keyed_uniform(rows.users, rows.items, seed, "query"))
    rows.parts[new_users[rows.users]] = Part.SUPPORT
    if melu:
        rows.parts[of_new_item] = Part.SUPPORT
        rows.parts[ranks < QUERY_SIZE] = Part.TEST
        rows.parts[(sizes < MELU_SIZES[0]) | (sizes > MELU_SIZES[1])] = Part.UNUSED
        return _with_twins(_known_first(experiment, new_users, new_items))
    rows.parts[of_new_item] = Part.UNUSED
    # At least half of a user's ratings of known items are left to adapt to.
    rows.parts[ranks < np.minimum(QUERY_SIZE, np.where(of_new_item, sizes, sizes // 2))] = Part.TEST
    return _known_first(experiment, new_users, new_items)


def _with_twins(experiment: Experiment) -> Experiment:
    """MeLU adapts within a scenario, so a user's ratings of new items go to a twin of theirs."""
    rows, ids = experiment.rows, experiment.user_ids
    users = np.where(rows.items < experiment.trained_items, rows.users, rows.users + len(ids))
    twinned = np.concatenate([ids, ids + " (new items)"])
    return replace(experiment, rows=replace(rows, users=users), user_ids=twinned)


def _known_first(experiment: Experiment, new_users: Bools, new_items: Bools) -> Experiment:
    rows = experiment.rows
    user_order, item_order = (np.argsort(new, kind="stable") for new in (new_users, new_items))
    user_place, item_place = (np.argsort(o).astype(np.int32) for o in (user_order, item_order))
    return replace(
        experiment,
        rows=replace(
            rows,
            users=user_place[rows.users],
            items=item_place[rows.items],
            trusters=user_place[rows.trusters],
            trustees=user_place[rows.trustees],
        ),
        user_ids=experiment.user_ids[user_order],
        roster=int((~new_users).sum()),
        catalogue=experiment.catalogue.take(item_order),
        trained_items=int((~new_items).sum()),
    )


def _ranks(groups: Ints, draws: Floats) -> tuple[Ints, Ints]:
    """Each entry's place among its group's draws, and its group's size."""
    order = np.argsort(groups + draws / 2)
    sizes = np.bincount(groups).astype(np.int32)
    ranks = np.empty(len(order), dtype=np.int32)
    ranks[order] = np.arange(len(order)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return ranks, sizes[groups]


def _keep_validation(experiment: Experiment, settings: TrainConfig, split: str, seed: int) -> None:
    rows, share = experiment.rows, settings.validation_share
    training = experiment.rows_in(Part.TRAIN)
    if share is None and settings.stops_early:
        share = min(DEFAULT_VALIDATION_SHARE, _MOST_VALIDATION / max(1, int(training.sum())))
    if share:
        left = 1 - settings.test_share if split == "random" else 1
        drawn = keyed_uniform(rows.users, rows.items, seed, "validation")
        rows.parts[training & (drawn < share / left)] = Part.VALIDATION
