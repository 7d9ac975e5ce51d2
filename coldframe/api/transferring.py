"""IDT: export a source's features, train a target with them, and use the result."""

import warnings
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from coldframe.api.runs import checked_top, reading_of
from common.arrays import Floats, Ints, Texts
from common.config.parts import warn_of_idle
from common.config.transfer import FeaturesConfig, TransferConfig
from common.data.catalogue import positions
from common.data.reader import Source, read_dataset
from common.data.tables import Dataset
from common.errors import InputError
from common.given.expected import Expected
from common.given.files import given_pairs
from common.given.ids import Known, asked_ids
from common.runs import RunFolder
from common.transfer.feature_set import FeatureSet
from common.transfer.idle import Transfer, idle_settings
from common.transfer.release import check_source, release
from common.transfer.stored import StoredDomain

AnySource = Source | Dataset | FeatureSet
_PAIRS_AT_ONCE = 16_384


def features(data: Source | Dataset | None = None, **options: Any) -> FeatureSet:
    """Make a source's release, and with `out` write it as a feature file.

    The result has `.vectors` and `.privacy`, and `transfer` takes it as a source. Each call is a
    new release that spends its epsilon again, so make one and reuse it.
    """
    settings = FeaturesConfig.build(options)
    out = Path(settings.out).expanduser() if settings.out else None
    if out and out.exists():
        raise InputError(f"{out} already exists: reuse that release, or choose another --out")
    if settings.privacy == "central" and settings.model != "bprmf":
        warnings.warn("a private source is always bprmf: lightgcn mixes users' data", stacklevel=2)
    warn_of_idle(settings, idle_settings(Transfer(settings, sources=1, releases=1)))
    dataset = read_dataset(settings.data if data is None else data, settings)
    check_source(dataset.ratings, settings, dataset.name)
    released = release(dataset.ratings, settings)
    if out:
        released.save(out)
    return released


def transfer(
    target: Source | Dataset | None = None,
    source: AnySource | Sequence[AnySource] | None = None,
    *,
    progress: bool = False,
    **options: Any,
) -> "TransferRun":
    """Train a target with the features of one source or a list of them, or with none alone."""
    from simulations.engines.run import check_engine, run_task
    from simulations.transfer import prepare

    given: list[Any] = list(source) if isinstance(source, list | tuple) else [source]
    in_memory = source is not None and not all(isinstance(one, str | Path) for one in given)
    names = [_name(one) for one in given] if in_memory else source
    settings = TransferConfig.build(options | {"target": _name(target), "source": names})
    check_engine(settings)
    folder = prepare(settings, target, given if in_memory else None)
    nodes = settings.nodes or max(1, len(settings.sources))
    run_task(
        "transfer", folder, settings.model_copy(update={"nodes": nodes}), show_progress=progress
    )
    return TransferRun(folder)


def _name(data: object) -> str | Path | None:
    return data if data is None or isinstance(data, str | Path) else f"<{type(data).__name__}>"


class TransferRun:
    """A finished transfer run. It scores the target's own users and items."""

    def __init__(self, folder: str | Path) -> None:
        self.path = Path(folder).expanduser().resolve()
        self.summary = RunFolder(self.path).summary()

    def __repr__(self) -> str:
        return f"TransferRun({str(self.path)!r})"

    def describe(self) -> str:
        """The result table."""
        from simulations.transfer import describe

        return describe(self.path)

    def predict(self, pairs: Source, **options: Any) -> pd.DataFrame:
        """Columns user, item and prediction: a ranking score, higher for a likelier item.

        A user or item that the target never had stands in as the average one, with a warning.
        `options` are the reading options.
        """
        expected, embeddings = self._expected, self._embeddings
        frame = given_pairs(pairs, reading_of(self.path, options), expected)
        asked_users, asked_items = expected.pairs(frame, "--pairs")
        first_item_row = len(expected.users.ids)
        users, user_rows = _rows(asked_users, expected.users, embeddings[:first_item_row])
        items, item_rows = _rows(asked_items, expected.items, embeddings[first_item_row:])
        scores = np.empty(len(frame))
        for start in range(0, len(frame), _PAIRS_AT_ONCE):
            part = slice(start, start + _PAIRS_AT_ONCE)
            scores[part] = np.vecdot(users[user_rows[part]], items[item_rows[part]])
        return frame.assign(prediction=scores)

    def recommend(self, user: object = None, top: int = 10) -> pd.DataFrame:
        """Columns user, rank, item, score and title, for some users or all; none that they have."""
        import torch

        from common.transfer.domain import histories_of

        top, ratings, titles = checked_top(top), self._model.ratings, self._model.titles
        users = np.arange(len(ratings.user_ids))
        if user is not None:
            asked = pd.unique(self._expected.users.matched(asked_ids(user), "--user", strict=True))
            if (users := positions(asked, ratings.user_ids).astype(np.int64)).min() < 0:
                raise InputError(f"--user {asked[users < 0][0]}: the target has no such user")
        scored = histories_of(ratings).unseen_scores(torch.from_numpy(self._embeddings), users)
        best = [scores.topk(min(top, scores.shape[1])) for _, scores in scored]
        scores, items = (torch.cat(parts).numpy() for parts in zip(*best, strict=True))
        rows, places = np.nonzero(scores > -np.inf)
        chosen = items[rows, places]
        return pd.DataFrame(
            {
                "user": ratings.user_ids[users[rows]],
                "rank": places + 1,
                "item": ratings.item_ids[chosen],
                "score": scores[rows, places].astype(float),
                "title": np.array(titles, object)[chosen] if titles else "",
            }
        )

    @cached_property
    def _model(self) -> StoredDomain:
        return StoredDomain.load(RunFolder(self.path).private / "model.safetensors")

    @cached_property
    def _expected(self) -> Expected:
        ratings, place = self._model.ratings, "the target"
        return Expected(
            Known("user", ratings.user_ids, place), Known("item", ratings.item_ids, place)
        )

    @property
    def _embeddings(self) -> Floats:
        if self._model.embeddings is None:
            raise InputError(f"{self.path} is damaged: its model has no embeddings")
        return self._model.embeddings


def _rows(asked: Texts, known: Known, vectors: Floats) -> tuple[Floats, Ints]:
    """The vectors with their mean last, and each id's row there: -1 if it is unknown."""
    known.report(pd.unique(asked), "--pairs", f"each is scored as the average {known.noun}")
    return np.vstack([vectors, vectors.mean(axis=0)]), positions(asked, known.ids)
