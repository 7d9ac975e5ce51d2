"""Read and check a transfer run's input, and store in its folder all that it needs."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from common.config.transfer import TransferConfig
from common.data.limits import check_model_size
from common.data.reader import Source, read_dataset
from common.data.tables import Dataset, Ratings
from common.errors import InputError
from common.randomness import public_seed
from common.runs import RunFolder
from common.storage import read_json, write_json
from common.transfer.domain import (
    filtered,
    histories_of,
    require_device,
    require_testable,
    testable,
)
from common.transfer.feature_set import FeatureSet, is_feature_file
from common.transfer.release import check_source
from common.transfer.stored import StoredDomain

AnySource = Source | Dataset | FeatureSet


@dataclass(frozen=True)
class TransferFolder(RunFolder):
    """Sources are numbered from 1. The model is the target's own, so it is not in `release/`."""

    @property
    def plan(self) -> Path:
        return self.private / "plan.json"

    @property
    def target(self) -> Path:
        return self.work / "target.safetensors"

    @property
    def model(self) -> Path:
        return self.private / "model.safetensors"

    def shard(self, number: int) -> Path:
        return self.work / f"source-{number}.safetensors"

    def features(self, number: int) -> Path:
        return self.release / f"source-{number}.features"

    def read_plan(self) -> dict[str, Any]:
        return read_json(self.plan)


def prepare(
    settings: TransferConfig,
    target: Source | Dataset | None = None,
    sources: Sequence[AnySource] | None = None,
) -> Path:
    """`target` and `sources` are objects to use in place of the names in `settings`."""
    require_device(settings.device)
    dataset = read_dataset(settings.target or "demo-target" if target is None else target, settings)
    stored, facts = _checked_target(dataset, settings)
    given = settings.sources if sources is None else sources
    opened = [_open_source(source, settings) for source in given]
    names = [_source_facts(*pair) for pair in zip(given, opened, strict=True)]
    _refuse_repeats(opened, names)

    run = TransferFolder.begin(settings.out, settings.given(), resume=settings.resume)
    with run.locked():
        if run.plan.exists():
            if run.read_plan()["data"]["hash"] != facts["hash"]:
                raise InputError(f"--resume: {dataset.name} has changed since {run.path} began")
            return run.path
        stored.save(run.target)
        for number, source in enumerate(opened, 1):
            if isinstance(source, FeatureSet):
                source.save(run.features(number))
            else:
                StoredDomain(source.ratings).save(run.shard(number))
        plan = {"seed": public_seed(settings.seed), "data": facts, "sources": names}
        write_json(run.plan, plan)
    return run.path


def _checked_target(
    dataset: Dataset, settings: TransferConfig
) -> tuple[StoredDomain, dict[str, Any]]:
    ratings = filtered(dataset.ratings, settings.users_over, settings.items_over)
    whole = histories_of(ratings)
    require_testable(whole, dataset.name)
    check_model_size(sum(whole.shape) * settings.dim)
    titles = None
    if dataset.items:
        known = dict(zip(dataset.items.ids, dataset.items.titles, strict=True))
        titles = [known.get(item, "") for item in ratings.item_ids]
    with_every_item = int((whole.unseen_counts == 0).sum())
    tested = len(testable(whole))
    return StoredDomain(ratings, titles), {
        "name": dataset.name,
        "synthetic": dataset.synthetic,
        "hash": _fingerprint(ratings),
        "users": whole.shape[0],
        "items": whole.shape[1],
        "interactions": len(whole),
        "interactions_filtered_out": len(dataset.ratings) - len(whole),
        "users_tested": tested,
        "users_with_every_item": with_every_item,
        "users_with_too_few_items": whole.shape[0] - tested - with_every_item,
    }


def _open_source(source: AnySource, settings: TransferConfig) -> Dataset | FeatureSet:
    if isinstance(source, FeatureSet):
        return FeatureSet.checked(*source.parts(), "the source's feature set", settings.dim)
    if isinstance(source, str | Path) and is_feature_file(path := Path(source).expanduser()):
        return FeatureSet.load(path, settings.dim)
    dataset = read_dataset(source, settings)
    check_source(dataset.ratings, settings, dataset.name)
    return dataset


def _source_facts(given: AnySource, opened: Dataset | FeatureSet) -> dict[str, Any]:
    place = str(given) if isinstance(given, str | Path) else None
    if place and (path := Path(place).expanduser()).exists():
        place = str(path.resolve())
    if isinstance(opened, FeatureSet):
        return {"name": Path(place or "features").name, "kind": "file", "path": place}
    return {"name": opened.name, "kind": "node", "path": place, "synthetic_data": opened.synthetic}


def _refuse_repeats(opened: Sequence[Dataset | FeatureSet], facts: list[dict[str, Any]]) -> None:
    seen = set()
    for source, fact in zip(opened, facts, strict=True):
        if isinstance(source, Dataset):
            if (mark := _fingerprint(source.ratings)) in seen:
                raise InputError(
                    f"--source {fact['name']} repeats an earlier source, whose users would pay "
                    "for two releases"
                )
            seen.add(mark)


def _fingerprint(ratings: Ratings) -> str:
    digest = hashlib.sha256("\0".join([*ratings.user_ids, "", *ratings.item_ids]).encode())
    pairs = ratings.users.astype("<i8") * len(ratings.item_ids) + ratings.items
    digest.update(np.sort(pairs).tobytes())
    return digest.hexdigest()
