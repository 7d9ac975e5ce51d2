"""The kinds of release that a source can make, by the name that `--privacy` takes."""

from common.transfer.releases.base import SourceRelease
from common.transfer.releases.raw import RawSamples
from common.transfer.releases.synthetic import SyntheticFeatures

RELEASES: dict[str, SourceRelease] = {
    SyntheticFeatures.name: SyntheticFeatures(),
    RawSamples.name: RawSamples(),
}


def is_synthetic(mechanism: str) -> bool:
    """Tell whether features with this mechanism in their statement are drawn from a Gaussian."""
    return mechanism in RELEASES and RELEASES[mechanism].synthetic
