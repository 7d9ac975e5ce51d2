"""No privacy: updates are sent as they are."""

from typing import TYPE_CHECKING

from common.privacy.noise import Noise
from common.privacy.trust.base import Unprotected

if TYPE_CHECKING:
    from common.privacy.plan import Plan
    from common.updates import Updates


class NoPrivacy(Unprotected):
    """The reference that shows what federation could gain."""

    def perturb(
        self, updates: "Updates", clip: float, plan: "Plan", noise: Noise
    ) -> tuple["Updates", int]:
        return updates, 0

    def caution(self) -> str:
        return "uploads with no noise"
