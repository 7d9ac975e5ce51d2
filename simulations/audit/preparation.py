"""The end-to-end check of a simulation: prepare files that differ in one user, and compare.

Canaries start at the clip, so they miss whatever reading, splitting and planning let through.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from client.cohort import Cohort
from common.algorithms.local_data import NodeData
from common.arrays import Floats, Texts
from common.config.train import TrainConfig
from common.data.catalogue import positions
from common.data.tables import Dataset
from common.privacy.noise import Noise
from common.randomness import stream
from server.strategy import Hosting, MetaStrategy
from simulations.audit.neighbours import Held, first_user, held, highest, neighbours, others_moved
from simulations.experiment import Experiment, Part
from simulations.splits import make_experiment
from simulations.training.designing import FILE_SETTINGS, Setup, design, release_of

_UPLOADERS = 200
# In clips. Clipping leaves a margin for rounding, and equal batches give equal bits.
_ROUNDING = 1e-4


@dataclass(frozen=True)
class Prepared:
    """A run on one file, up to its first round."""

    experiment: Experiment
    setup: Setup
    strategy: MetaStrategy

    @classmethod
    def of(cls, settings: TrainConfig, dataset: Dataset) -> "Prepared":
        frames = dict.fromkeys(FILE_SETTINGS) | {"data": dataset}
        experiment, setup = design(settings, frames, seed=0)
        hosting = Hosting([], np.zeros(0, dtype=np.int64))
        strategy = MetaStrategy(setup.settings, setup.plan, experiment.trained_features, hosting)
        return cls(experiment, setup, strategy)

    def published(self, folder: Path) -> dict[str, bytes]:
        """Return the plan that nodes are sent, and each file of the release before any upload."""
        parameters = self.strategy.layout.views(self.strategy.optimiser.model())
        release_of(self.setup, self.experiment, parameters).save(folder)
        files = {path.name: path.read_bytes() for path in folder.iterdir()}
        return files | {"plan": self.setup.plan.model_dump_json().encode()}

    def clipped_upload(self, user_ids: Texts) -> Floats:
        """Return what a node of these users would send in the first round, but for the noise."""
        request, arrays = self.strategy.request(0)
        quiet = request.plan.budget.model_copy(update={"noise_multiplier": 0.0})
        plan = request.plan.model_copy(update={"budget": quiet})
        data = NodeData(self.experiment.training_histories(), self.experiment.trained_features)
        users = np.sort(positions(user_ids, self.experiment.user_ids)).astype(np.int64)
        cohort = Cohort(data, request.model_copy(update={"plan": plan}), arrays | {"users": users})
        return cohort.upload(Noise(stream(0)))[0]


def audit_preparation(settings: TrainConfig, dataset: Dataset, trained: Texts) -> dict[str, Any]:
    """Remove, and change, the first of the users who `trained`.

    A fault is anything of another user's that moves, an upload that moves past the sensitivity,
    or a difference between two releases that both say that they may be shared.
    """
    if (user := first_user(dataset.ratings, trained)) is None:
        return {"faults": []}
    if settings.test:  # All of the data trains, and the test file would not fit a part of it.
        settings = settings.model_copy(update={"test": None, "split": "none"})
    with neighbours(dataset, user) as files:
        base = Prepared.of(settings, files.base)
        found = [
            _compare(base, Prepared.of(settings, other), user, files.scratch / name)
            for name, other in files.others.items()
            if name != "removed" or _covers_removal(base)
        ]
        moved = max(one["others_moved"] for one in found)
        if settings.split_version > 1 and dataset.roster is not None:
            # A roster would hide draws that are keyed on a user's place, so try without it too.
            bare = (replace(one, roster=None) for one in (files.base, files.others["removed"]))
            before, after = (_trained_on(make_experiment(one, None, settings)) for one in bare)
            moved = max(moved, others_moved(before, after, user))
    budget = base.setup.plan.budget
    report: dict[str, Any] = {
        "others_moved": moved,
        "others_uploads_moved_by": highest(one.get("others") for one in found),
        "own_upload_moved_by": highest(one.get("own") for one in found),
        "published_moved": sorted({name for one in found for name in one["published"]}),
    }
    faults = {
        f"one user's data changes what {moved:,} other users train on": moved,
        "one user's data moves other users' uploads": report["others_uploads_moved_by"],
        "one user's upload moves by more than the sensitivity": any(one["over"] for one in found),
        f"one user's data changes what is published ({', '.join(report['published_moved'])})": any(
            one["leaks"] for one in found
        ),
    }
    return report | {
        "faults": [text for text, holds in faults.items() if holds and budget.guaranteed]
    }


def _covers_removal(run: Prepared) -> bool:
    """Tell whether the claim covers a removed user. A local one on version 1's splits does not."""
    trust, facts = run.setup.plan.budget.trust, run.experiment.facts
    return (
        facts["split_version"] > 1 or facts["roster_declared"] or trust.assumptions.against_no_data
    )


def _compare(base: Prepared, other: Prepared, user: str, scratch: Path) -> dict[str, Any]:
    before, after = base.published(scratch / "before"), other.published(scratch / "after")
    differing = [name for name in before if before[name] != after.get(name)]
    # Without a roster, a local statement says that who has any rating is public.
    same_users = np.array_equal(base.experiment.user_ids, other.experiment.user_ids)
    claimed = same_users or base.experiment.facts["roster_declared"]
    shared = base.setup.statement.releasable and other.setup.statement.releasable
    result: dict[str, Any] = {
        "others_moved": others_moved(
            _trained_on(base.experiment), _trained_on(other.experiment), user
        ),
        "published": differing,
        "leaks": bool(differing and shared and claimed),
        "over": False,
    }
    budget = base.setup.plan.budget
    if differing or not same_users or not budget.guaranteed:
        return result  # The uploads answer different requests, or have no clip to measure by.

    def distance(user_ids: Texts) -> float:
        moved = base.clipped_upload(user_ids) - other.clipped_upload(user_ids)
        return float(np.linalg.norm(moved.ravel().astype(np.float64), budget.norm))

    roster = base.experiment.user_ids[: base.experiment.roster]
    own = distance(np.array([user], dtype=object))
    emptied = user not in _trained_on(other.experiment)
    return result | {
        "others": distance(roster[roster != user][:_UPLOADERS]),
        "own": own,
        "over": own > (budget.trust.assumptions.sensitivity if emptied else 2) + _ROUNDING,
    }


def _trained_on(experiment: Experiment) -> Held:
    rows, chosen = experiment.rows, experiment.rows_in(Part.TRAIN)
    users, items = (
        experiment.user_ids[rows.users[chosen]],
        experiment.catalogue.ids[rows.items[chosen]],
    )
    return held(users, items, rows.values[chosen])
