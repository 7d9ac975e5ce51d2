"""A source's work: from its interactions to the feature set that it ships."""

import numpy as np

from common.arrays import Floats, Ints
from common.config.transfer import MIN_ROWS, DomainSettings, numbers
from common.data.limits import check_model_size
from common.data.tables import Ratings
from common.errors import InputError
from common.privacy.delta import UNCOUNTED_DELTA, require_small
from common.privacy.feature_release import ReleasePlan, synthetic_features
from common.privacy.noise import Noise
from common.privacy.statement import ORDINARY_FLOATS, SEEDED, UNPROTECTED, Statement
from common.randomness import public_seed, secret_stream, stream
from common.transfer.feature_set import FeatureSet

UNIT = "one source user's whole list of interactions"


def release(
    ratings: Ratings, settings: DomainSettings, *, key: int = 0, noise: Noise | None = None
) -> FeatureSet:
    """`key` keeps apart the noise of a seeded run's sources; `noise` replaces that noise."""
    if settings.privacy == "paper":
        statement = Statement(mechanism="paper", unit=UNIT, unreleasable_because=(UNPROTECTED,))
        return FeatureSet(raw_samples(ratings, settings)[0], statement)
    delta = settings.delta or UNCOUNTED_DELTA
    plan = ReleasePlan.for_budget(settings.epsilon, delta)
    # This filter is safe: whether a user stays depends on their own data alone.
    kept = ratings.select(np.bincount(ratings.users)[ratings.users] > settings.users_over)
    statement = _statement(settings, plan.epsilon(delta), delta, ratings, own_noise=not noise)
    noise = noise or Noise(secret_stream(settings.seed, "features", key, repr(plan), settings.dim))
    vectors = synthetic_features(kept, plan, noise, settings.dim, settings.rows)
    return FeatureSet(vectors, statement)


def _statement(
    settings: DomainSettings, epsilon: float, delta: float, ratings: Ratings, *, own_noise: bool
) -> Statement:
    because = (*[SEEDED] * (settings.seed is not None), *ratings.unreleasable_because)
    return Statement(
        mechanism="central",
        epsilon=epsilon,
        delta=delta,
        trust="central",
        unit=UNIT,
        neighbours="one source user's interactions replaced by none",
        trusted="the source, which holds its users' data and adds the noise",
        public=("the settings",),
        sampler=ORDINARY_FLOATS if own_noise else None,
        releasable=not because,
        unreleasable_because=because,
    )


def check_source(ratings: Ratings, settings: DomainSettings, name: str) -> None:
    """Refuse a source that could not ship raw samples, or whose delta is too large for it."""
    check_model_size(settings.rows * settings.dim)
    if settings.privacy != "paper":
        require_small(settings.delta or UNCOUNTED_DELTA, len(ratings.user_ids))
        return
    from common.transfer.domain import (
        filtered,
        histories_of,
        require_device,
        require_testable,
        testable,
    )

    require_device(settings.device)
    whole = histories_of(filtered(ratings, settings.users_over, settings.items_over))
    require_testable(whole, name)
    check_model_size(sum(whole.shape) * settings.dim)
    trained_on = whole.lengths[whole.unseen_counts > 0].sum() - 2 * len(testable(whole))
    if trained_on < MIN_ROWS:
        raise InputError(f"{name} has {trained_on} interactions to train on: {MIN_ROWS} are needed")


def raw_samples(ratings: Ratings, settings: DomainSettings) -> tuple[Floats, Ints]:
    """The paper's release, and whose each row is, which stays at the source.

    The base model's L2 is chosen on the source's own validation items.
    """
    # Imported here because a private release needs no torch.
    from common.transfer.domain import Learner, Split, filtered, histories_of, search_l2

    seed = public_seed(settings.seed)
    whole = histories_of(filtered(ratings, settings.users_over, settings.items_over))
    split = Split.draw(whole, seed)

    def trained(l2: float) -> Learner:
        learner = Learner(split, settings, seed)
        learner.trainer.run(learner.loss(l2))
        learner.trainer.use_best()
        return learner

    def score(learner: Learner) -> float:
        return learner.trainer.best[1]

    best = max(search_l2(numbers(settings.l2), trained, score), key=score)
    features, users = best.sample(settings.rows, stream(seed, "release"))
    return features.cpu().numpy(), users
