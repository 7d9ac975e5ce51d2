"""The end-to-end check of a transfer source: release from files that differ in one user."""

from typing import Any

import numpy as np

from common.arrays import Floats
from common.config.transfer import DomainSettings
from common.data.tables import Dataset
from common.privacy.noise import Noise
from common.randomness import secret_stream
from common.transfer.release import release
from simulations.audit.neighbours import first_user, neighbours

_ROUNDING = 1e-4


class Replay(Noise):
    """Records each sum that is to be noised. Given an `earlier` one, it repeats that one's outputs.

    Two releases then see the same noised values, which is the case that the proof compares.
    """

    def __init__(self, earlier: "Replay | None" = None) -> None:
        super().__init__(secret_stream(None))
        self._earlier = earlier
        self.sums: list[Floats] = []
        self.outputs: list[Floats] = []

    def gaussian(self, values: Floats, sigma: float) -> Floats:
        earlier, step = self._earlier, len(self.sums)
        self.sums.append(values.copy())
        self.outputs.append(earlier.outputs[step] if earlier else super().gaussian(values, sigma))
        return self.outputs[-1].copy()


def audit_source(dataset: Dataset, settings: DomainSettings) -> dict[str, Any]:
    """Removing a user may move each noised sum by one clip, and nothing else."""
    if (user := first_user(dataset.ratings)) is None:
        return {"faults": []}
    first = Replay()
    with neighbours(dataset, user) as files:
        before = release(files.base.ratings, settings, noise=first)
        after = release(files.others["removed"].ratings, settings, noise=(second := Replay(first)))
    pairs = zip(first.sums, second.sums, strict=True)
    moved = max(float(np.linalg.norm((one - other).ravel())) for one, other in pairs)
    same = {
        "features": np.array_equal(before.vectors, after.vectors),
        "statement": before.privacy == after.privacy,
    }
    differing = [name for name, holds in same.items() if not holds]
    faults = {
        f"one user's data moves a noised sum by {moved:.3g} clips": moved > 1 + _ROUNDING,
        f"one user's data changes what is published ({', '.join(differing)})": differing
        and before.privacy.releasable
        and after.privacy.releasable,
    }
    report = {"sum_moved_by": moved, "published_moved": differing}
    return report | {"faults": [text for text, holds in faults.items() if holds]}
