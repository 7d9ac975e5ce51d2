"""A source's work: from its interactions to the feature set that it ships."""

from common.config.transfer import DomainSettings
from common.data.limits import check_model_size
from common.data.tables import Ratings
from common.privacy.noise import Noise
from common.transfer.feature_set import FeatureSet
from common.transfer.releases import RELEASES


def check_source(ratings: Ratings, settings: DomainSettings, name: str) -> None:
    """Refuse a source from whose data the release that `settings` ask for cannot be made."""
    check_model_size(settings.rows * settings.dim)
    RELEASES[settings.privacy].check(ratings, settings, name)


def release(
    ratings: Ratings, settings: DomainSettings, *, key: int = 0, noise: Noise | None = None
) -> FeatureSet:
    """Make the release that `settings` ask for.

    `key` keeps apart the noise of a seeded run's sources, and `noise` replaces that noise.
    """
    return FeatureSet(*RELEASES[settings.privacy].make(ratings, settings, key, noise))
