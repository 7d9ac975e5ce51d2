"""`--privacy central`: synthetic features, drawn from moments that have an epsilon."""

from typing import TYPE_CHECKING

import numpy as np

from common.arrays import Floats
from common.config.transfer import DomainSettings
from common.privacy.delta import UNCOUNTED_DELTA, require_small
from common.privacy.statement import ORDINARY_FLOATS, SEEDED, Statement
from common.randomness import secret_stream
from common.transfer.releases.base import UNIT, SourceRelease

if TYPE_CHECKING:
    from common.data.tables import Ratings
    from common.privacy.noise import Noise


class SyntheticFeatures(SourceRelease):
    """Protects each source user under central privacy, by `common.privacy.feature_release`."""

    name = "central"
    protects = True
    synthetic = True
    trains_base_model = False
    caution = None

    def check(self, ratings: "Ratings", settings: DomainSettings, source: str) -> None:
        require_small(settings.delta or UNCOUNTED_DELTA, len(ratings.user_ids))

    def make(
        self, ratings: "Ratings", settings: DomainSettings, key: int, noise: "Noise | None"
    ) -> tuple[Floats, Statement]:
        from common.privacy.feature_release import ReleasePlan, synthetic_features
        from common.privacy.noise import Noise

        delta, dim = settings.delta or UNCOUNTED_DELTA, settings.dim
        plan = ReleasePlan.for_budget(settings.epsilon, delta)
        # This filter is safe: whether a user stays depends on their own data alone.
        kept = ratings.select(np.bincount(ratings.users)[ratings.users] > settings.users_over)
        statement = _statement(settings, plan.epsilon(delta), delta, ratings, own_noise=not noise)
        noise = noise or Noise(secret_stream(settings.seed, "features", key, repr(plan), dim))
        return synthetic_features(kept, plan, noise, dim, settings.rows), statement

    def limits(self, settings: DomainSettings) -> dict[str, tuple[float, float]]:
        return {}

    def deployed_settings(self, asked: DomainSettings, default_delta: float) -> DomainSettings:
        # Only these reach the release, so requests that agree on them can share one.
        kept = asked.model_dump(include={"privacy", "epsilon", "dim", "rows", "users_over"})
        return DomainSettings(**kept, delta=asked.delta or default_delta)


def _statement(
    settings: DomainSettings, epsilon: float, delta: float, ratings: "Ratings", *, own_noise: bool
) -> Statement:
    because = (*[SEEDED] * (settings.seed is not None), *ratings.unreleasable_because)
    return Statement(
        mechanism=SyntheticFeatures.name,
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
