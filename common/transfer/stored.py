"""Interactions on disk: a simulated source's shard, and the target's data and final model."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from common.arrays import Floats
from common.data.tables import Ratings
from common.storage import read_arrays, write_arrays


@dataclass(frozen=True)
class StoredDomain:
    """A domain's interactions, its items' titles and, once trained, its embeddings.

    `titles` go with the item ids, and `embeddings` are of shape [users + items, dim].
    """

    ratings: Ratings
    titles: list[str] | None = None
    embeddings: Floats | None = None

    def save(self, path: Path) -> None:
        ratings = self.ratings
        texts = json.dumps([ratings.user_ids.tolist(), ratings.item_ids.tolist(), self.titles])
        arrays: dict[str, NDArray[Any]] = {
            "users": ratings.users.astype(np.int32),
            "items": ratings.items.astype(np.int32),
            "texts": np.frombuffer(texts.encode(), np.uint8),
        }
        if self.embeddings is not None:
            arrays["embeddings"] = self.embeddings
        write_arrays(path, arrays, {"unreleasable_because": ratings.unreleasable_because})

    @classmethod
    def load(cls, path: Path) -> Self:
        arrays, header = read_arrays(path)
        user_ids, item_ids, titles = json.loads(arrays["texts"].tobytes())
        users, items = (arrays[name].astype(np.int64) for name in ("users", "items"))
        ids = np.array(user_ids, object), np.array(item_ids, object)
        because = tuple(header.get("unreleasable_because", ()))
        ratings = Ratings(*ids, users, items, unreleasable_because=because)
        return cls(ratings, titles, arrays.get("embeddings"))
