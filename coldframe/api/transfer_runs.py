"""Using a finished transfer run."""

from functools import cached_property
from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd

from coldframe.api.runs import checked_top, reading_of, shown
from coldframe.keywords import shows_settings
from coldframe.options import ReadOptions
from common.arrays import Floats, Ints, Texts
from common.data.catalogue import positions
from common.data.reader import Source
from common.errors import InputError
from common.given.expected import Expected
from common.given.files import given_pairs
from common.given.ids import Known, asked_ids
from common.runs import RunFolder
from common.transfer.stored import StoredDomain

_PAIRS_AT_ONCE = 16_384
_SHOWN = ("hr@5", "ndcg@5")


class TransferRun:
    """A finished transfer run, from `transfer` or `load`. It scores the target's users and items.

    Attributes:
        path: The run's folder.
        summary: The content of summary.json. Its `metrics` are the scores on the test items.
    """

    def __init__(self, folder: str | Path) -> None:
        self.path = Path(folder).expanduser().resolve()
        self.summary = RunFolder(self.path).summary()

    def __repr__(self) -> str:
        metrics, sources = self.summary["metrics"], self.summary["sources"]
        scores = [f"{key} {metrics[key]:.4f}" for key in _SHOWN if metrics.get(key) is not None]
        return shown(self, self.path, [f"{len(sources)} source(s)", *scores])

    def describe(self) -> str:
        """Describe the run as the command line does.

        Returns:
            The data, the scores and each source's privacy statement, as text.

        Example:
            >>> "demo-target" in coldframe.load("transferred").describe()
            True
        """
        from simulations.transfer.table import describe

        return describe(self.path)

    @shows_settings
    def predict(self, pairs: Source, **options: Unpack[ReadOptions]) -> pd.DataFrame:
        """Score pairs of a user and an item. A higher score means a likelier item.

        A user or item that the target never had stands in as the average one, with a warning.

        Args:
            pairs: A frame or file of the users and items to score.
            **options: The settings for reading files. The run's own are the default.

        Returns:
            A frame with the columns user, item and prediction, in the order of `pairs`.

        Raises:
            InputError: If `pairs` cannot be read.

        Example:
            >>> run = coldframe.load("transferred")
            >>> list(run.predict(run.recommend("u007")[["user", "item"]]))
            ['user', 'item', 'prediction']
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
        """Recommend to each user the best items that they do not have.

        Args:
            user: One user's id, or a list of them. The default is all of the target's users.
            top: How many items to recommend to each user.

        Returns:
            A frame with the columns user, rank, item, score and title.

        Raises:
            InputError: If the target has no such user.

        Example:
            >>> coldframe.load("transferred").recommend("u007", top=3)["rank"].tolist()
            [1, 2, 3]
        """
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
    """Return the vectors with their mean last, and each id's row there: -1 if it is unknown."""
    known.report(pd.unique(asked), "--pairs", f"each is scored as the average {known.noun}")
    return np.vstack([vectors, vectors.mean(axis=0)]), positions(asked, known.ids)
