"""A node's folder: its owner's data, policy and ledger. No message has a say in where they are."""

import sys
import time
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from client.policy import Policy
from common.arrays import Texts
from common.config.reading import ReadSettings
from common.data.catalogue import positions
from common.data.histories import Histories
from common.data.reader import read_ratings
from common.data.tables import Ratings
from common.deployment import PUBLIC_FILE, Public
from common.errors import InputError
from common.storage import write_text
from common.text import printable

RATINGS_FILE, ROSTER_FILE, KEY_FILE = "ratings.csv", "roster.txt", "node.key"
REFUSAL_FILE = "last-refusal.txt"


@dataclass(frozen=True)
class Owner:
    """The data is read once. The policy and ledger are read for every message."""

    folder: Path

    @property
    def ledger(self) -> Path:
        """The one folder that a node writes to."""
        return self.folder / "ledger"

    @property
    def is_source(self) -> bool:
        return not any((self.folder / name).exists() for name in (ROSTER_FILE, PUBLIC_FILE))

    def policy(self) -> Policy:
        return Policy.load(self.folder)

    @cached_property
    def public(self) -> Public:
        return Public.load(self.folder)

    @cached_property
    def roster(self) -> Texts:
        return read_roster(self.folder / ROSTER_FILE)

    @cached_property
    def ratings(self) -> Ratings:
        path = self.folder / RATINGS_FILE
        with path.open("rb") as file:
            header_only = file.readline().startswith(b"user,item") and not file.read(1)
        if header_only:  # Users with no data take part like any others.
            ids, rows = np.zeros(0, dtype=object), np.zeros(0, dtype=np.int32)
            return Ratings(ids, ids, rows, rows, np.zeros(0))
        return read_ratings(path, ReadSettings())

    @cached_property
    def histories(self) -> Histories:
        """Of the roster's users and the catalogue's items. Other ratings are left out."""
        ratings, scale = self.ratings, self.public.scale
        if ratings.values is None:
            raise InputError(f"{self.folder / RATINGS_FILE} has no rating column")
        owners = positions(ratings.user_ids, self.roster)[ratings.users]
        items = positions(ratings.item_ids, self.public.catalogue.ids)[ratings.items]
        kept = (owners >= 0) & (items >= 0)
        values = scale.to_model(ratings.values[kept].clip(scale.low, scale.high))
        users = np.arange(len(self.roster), dtype=np.int32)
        return Histories.build(users, owners[kept], items[kept], values)

    def note_refusal(self, reason: str) -> None:
        line = f"{time.strftime('%Y-%m-%d %H:%M:%S')} {printable(reason[:1000])}"
        print(f"refused: {line}", file=sys.stderr, flush=True)
        write_text(self.ledger / REFUSAL_FILE, line)


@lru_cache(maxsize=16)
def owner_of(folder: str) -> Owner:
    return Owner(Path(folder))


def read_roster(path: Path, encoding: str | None = None) -> Texts:
    """The distinct user ids of a file with one on each line, sorted."""
    try:
        lines = path.read_text(encoding=encoding or "utf-8-sig").split("\n")
    except (OSError, UnicodeError) as error:
        raise InputError(f"the roster {path} cannot be read: {error}") from error
    if not (ids := sorted({line.strip() for line in lines} - {""})):
        raise InputError(f"the roster {path} is empty: it needs one user id on each line")
    return np.array(ids, dtype=object)
