"""Attacks on a source's release: linking its raw samples, and a canary user's membership.

Every attack runs the production code again on the source's data, since only the source knows
whose each sample is. Passing proves nothing; a bound above the claim proves a fault.
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from common.arrays import Floats, Ints
from common.config.transfer import MIN_ROWS, DomainSettings, TransferConfig, numbers
from common.data.reader import Source, read_dataset
from common.data.tables import Dataset, Ratings
from common.errors import InputError
from common.privacy import feature_release as private
from common.privacy.bounds import (
    NOTE,
    auc,
    distinguishing_bound,
    epsilon_lower_bound,
    overrun_claims,
)
from common.privacy.noise import Noise
from common.randomness import secret_stream
from common.summary.transfer import TransferSummary
from common.transfer.feature_set import FeatureSet
from common.transfer.release import check_source
from common.transfer.releases.raw import RawSamples, raw_samples
from common.transfer.releases.synthetic import SyntheticFeatures
from simulations.audit.sources import audit_source
from simulations.transfer.preparing import TransferFolder

PRIVATE_TRIALS = 50_000
RAW_TRIALS = 40
CONFIDENCE = 0.95
_BYSTANDERS = 100
_BYSTANDER_ITEMS = 10
_CANARY_ITEMS = 100
_AUDIT_TABLE_ROWS = 8
_LINKED_ROWS = 3000
_LINKED = 0.25  # the correlation past which two samples are taken for one user's


def audit_transfer(path: str | Path, data: Source | Dataset | None = None) -> dict[str, Any]:
    """Audit a feature file or a run. Of a run's sources, the one with the weakest claim.

    `data` is that source's interactions, needed unless a run's source is still in place.
    """
    path = Path(path).expanduser()
    name, features, settings, place = _subject(path)
    if data is None and place is None:
        raise InputError(f"auditing {name} needs the source's own interactions: give --data")
    dataset = read_dataset(str(place) if data is None else data, settings)
    claim, request = features.privacy, settings.for_source()
    report: dict[str, Any] = {
        "source": name,
        "mechanism": claim.mechanism,
        "epsilon_claimed": claim.epsilon,
        "rated_item_auc": None,  # features name no items
        "linking_auc": None,
    }
    if claim.epsilon is None:
        request = request.model_copy(update={"privacy": RawSamples.name})
        check_source(dataset.ratings, request, dataset.name)
        report["linking_auc"] = linking_auc(*raw_samples(dataset.ratings, request))
        return report | raw_canary(dataset.ratings, request) | {"faults": [], "note": NOTE}
    delta = claim.delta or 1e-5
    report |= private_canary(dataset.ratings, claim.epsilon, delta, request.dim)
    if claim.epsilon > 1:  # A fault shows sooner against a small claim.
        report["at_epsilon_1"] = private_canary(dataset.ratings, 1.0, delta, request.dim)
    again = {
        "privacy": SyntheticFeatures.name,
        "epsilon": claim.epsilon,
        "seed": None,
        "rows": MIN_ROWS,
    }
    report["end_to_end"] = audit_source(dataset, request.model_copy(update=again))
    faults = [*overrun_claims(report), *report["end_to_end"].pop("faults")]
    return report | {"faults": faults, "note": NOTE}


def _subject(path: Path) -> tuple[str, FeatureSet, TransferConfig, str | None]:
    """Return the release's name, itself, the settings to make it again, and where its data was."""
    if not path.is_dir():
        features = FeatureSet.load(path)
        return path.name, features, TransferConfig(dim=features.vectors.shape[1], masked=0), None
    run = TransferFolder(path)
    summary = run.summary_as(TransferSummary)
    if not summary["sources"]:
        raise InputError(f"{path} had no source, so nothing was released and none can be audited")
    number, source = max(
        enumerate(summary["sources"], 1), key=lambda pair: pair[1]["privacy"]["epsilon"] or np.inf
    )
    place = source["path"] if source["kind"] == "node" else None
    gone = place and Path(place).is_absolute() and not Path(place).exists()
    settings = TransferConfig.build(run.settings() | {"device": "cpu"})
    return source["name"], FeatureSet.load(run.features(number)), settings, None if gone else place


def likeness(vectors: Floats) -> Floats:
    """Correlations [rows, rows] of centred log|x|. Two samples of one user share a term in it."""
    logs = np.log(np.abs(vectors) + 1e-12)
    return np.asarray(np.corrcoef(logs - logs.mean(axis=0)))


def linking_auc(vectors: Floats, users: Ints) -> float | None:
    """Measure how well the samples alone tell pairs of one user from pairs of two."""
    vectors, users = vectors[:_LINKED_ROWS], users[:_LINKED_ROWS]
    pairs = np.triu_indices(len(users), 1)
    return auc(likeness(vectors)[pairs], users[pairs[0]] == users[pairs[1]])


def raw_canary(ratings: Ratings, settings: DomainSettings) -> dict[str, Any]:
    """Train a small source with and without the canary, and look for its many linked samples."""
    worlds = _with_and_without_canary(ratings)
    quick = {"l2": str(numbers(settings.l2)[-1]), "epochs": 5, "rows": 2000, "seed": None}
    settings = settings.model_copy(update=quick | {"users_over": 0, "items_over": 0})

    def most_linked(world: int) -> float:
        vectors, _ = raw_samples(worlds[world], settings)
        return float(np.sort((likeness(vectors) > _LINKED).sum(axis=1))[-10:].mean())

    return _membership(most_linked, RAW_TRIALS, delta=0.0)


def private_canary(ratings: Ratings, epsilon: float, delta: float, dim: int) -> dict[str, Any]:
    """Attack every noised sum of the release, knowing all other users' data.

    The features are computed from those sums, so no attack on the features can do better. The
    table is small and held fixed; the canary's rows are long, to put it far outside the clip.
    """
    plan, noise = private.ReleasePlan.for_budget(epsilon, delta), Noise(secret_stream(None))
    table = 5 * private.initial_table(_AUDIT_TABLE_ROWS, dim)
    gradients, moments = [], []
    for world in _with_and_without_canary(ratings):
        cohorts = private.UserBatch.partition(world, len(table))
        rounds = range(private.TABLE_ROUNDS)
        gradients.append(np.stack([private.table_gradient(cohorts, table, at) for at in rounds]))
        moments.append(private.moment_sum(cohorts, table))
    # The likelihood ratio of Gaussian sums weighs the canary's share of each by 1 / variance.
    of_gradients = (gradients[0] - gradients[1]) / plan.table_noise**2
    of_moments = (moments[0] - moments[1]) / plan.moments_noise**2

    def evidence(world: int) -> float:
        seen_gradients = plan.noised_gradient(gradients[world], noise)
        seen_moments = plan.noised_moments(moments[world], noise)
        return float(np.vdot(seen_gradients, of_gradients) + seen_moments @ of_moments)

    return {"epsilon_claimed": epsilon} | _membership(evidence, PRIVATE_TRIALS, delta)


def _membership(score: Callable[[int], float], trials: int, delta: float) -> dict[str, Any]:
    """Bound epsilon from a `score` of world 0, which has the canary, and of world 1."""
    drawn = trials + trials // 2
    scores = np.array([[score(world) for _ in range(drawn)] for world in (0, 1)])
    return {
        "epsilon_lower_bound": distinguishing_bound(scores, trials, delta, CONFIDENCE),
        "epsilon_provable": epsilon_lower_bound(trials, 0, trials, delta, CONFIDENCE),
        "confidence": CONFIDENCE,
        "canary_auc": auc(scores.ravel(), np.repeat([True, False], drawn)),
        "trials": trials,
    }


def _with_and_without_canary(ratings: Ratings) -> tuple[Ratings, Ratings]:
    """Return a few items of the source's first users, with and without a far busier user."""
    order = np.lexsort((ratings.items, ratings.users))
    users, items = ratings.users[order], ratings.items[order]
    place = np.arange(len(users)) - np.searchsorted(users, users)
    kept = (users < _BYSTANDERS) & (place < _BYSTANDER_ITEMS)
    own_items = np.array([f"canary {number}" for number in range(_CANARY_ITEMS)], object)
    without = Ratings(
        np.append(ratings.user_ids[:_BYSTANDERS], "canary").astype(object),
        np.append(ratings.item_ids, own_items),
        users[kept],
        items[kept],
    )
    with_canary = replace(
        without,
        users=np.append(without.users, np.full(_CANARY_ITEMS, len(without.user_ids) - 1)),
        items=np.append(without.items, len(ratings.item_ids) + np.arange(_CANARY_ITEMS)),
    )
    return with_canary, without
