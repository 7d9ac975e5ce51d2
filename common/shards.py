"""The files through which a simulation hands each node its users, and reads its tallies back."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common.arrays import Floats
from common.data.histories import Histories
from common.storage import read_arrays, write_arrays


@dataclass(frozen=True)
class Shards:
    folder: Path

    def write_features(self, features: Floats) -> None:
        write_arrays(self.folder / "features.safetensors", {"features": features}, {})

    def features(self) -> Floats:
        return read_arrays(self.folder / "features.safetensors")[0]["features"]

    def write(self, node: int, histories: Histories) -> None:
        write_arrays(self._shard(node), histories.arrays(), {})

    def histories(self, node: int) -> Histories:
        return Histories.from_arrays(read_arrays(self._shard(node))[0])

    def record(self, node: int, tally: dict[str, Any]) -> None:
        """Tallies depend on users' data, so they go to the experimenter's disk and in no reply."""
        with self._shard(node).with_suffix(".tally").open("a", encoding="utf-8") as tallies:
            tallies.write(f"\n{json.dumps(tally)}")

    def tallies(self) -> Iterator[dict[str, Any]]:
        """One for each node and round. A resumed run may have repeated a round or cut a line."""
        for path in sorted(self.folder.glob("*.tally")):
            lines = path.read_text(encoding="utf-8").splitlines()
            whole = (json.loads(line) for line in lines if line.endswith("}"))
            yield from {tally["round"]: tally for tally in whole}.values()

    def _shard(self, node: int) -> Path:
        return self.folder / f"node-{node}.safetensors"
