"""A sweep's data: read and checked once, before any trial, and then handed to each."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from common.config.reading import ReadSettings
from common.config.train import TrainConfig
from common.config.transfer import TransferConfig
from common.data.checks import require_values
from common.data.reader import read_dataset
from common.data.tables import Ratings
from common.transfer.feature_set import FeatureSet, is_feature_file
from simulations.sweep.grid import FILES, Grid, Options, plugin_files

# Stored sweeps hold a hash of just these fields of the item and trust tables.
_HASHED = {"ids", "titles", "years", "tags", "numbers", "trusters", "trustees"}


@dataclass
class Inputs:
    """`frames` are objects that the user passed in place of files.

    `implied` holds the settings that a sweep of an earlier format version had no need to name.
    """

    grid: Grid
    frames: Mapping[str, Any]
    implied: Mapping[str, Any] = field(default_factory=dict)
    loaded: dict[str, dict[str, Any]] = field(default_factory=dict)

    def read(self, options: Options) -> str:
        """Fill `loaded`, and return a hash of all that a resumed sweep must find unchanged."""
        self._digest = hashlib.sha256()
        for file in plugin_files(options):
            self._digest.update(Path(file).read_bytes())
        read = self._for_train if self.grid.task == "train" else self._for_transfer
        for trial in self.grid.trials:
            if (key := input_key(trial.values)) not in self.loaded:
                self.loaded[key] = read(trial.values)
        return self._digest.hexdigest()

    def _for_train(self, values: dict[str, Any]) -> dict[str, Any]:
        from simulations.training.designing import read_sources

        settings = TrainConfig.build({**self.implied, **values})
        dataset, test = read_sources(settings, self.frames)
        require_values(dataset.ratings, dataset.name)
        self._note(dataset.ratings)
        for side in filter(None, (dataset.items, dataset.trust)):
            content = {name: part for name, part in vars(side).items() if name in _HASHED}
            self._digest.update(json.dumps(content, default=np.ndarray.tolist).encode())
        if dataset.roster is not None and not self.implied:
            self._digest.update("\0".join(dataset.roster).encode())
        if test is not None:
            self._note(test)
        sides = dict.fromkeys(("items", "social", "roster"))
        return {"data": dataset, "test": self.frames.get("test", settings.test), **sides}

    def _for_transfer(self, values: dict[str, Any]) -> dict[str, Any]:
        settings = TransferConfig.build(values)
        target = read_dataset(self.frames.get("target", settings.target or "demo-target"), settings)
        self._note(target.ratings)
        for source in self.frames.get("source", settings.sources):
            if isinstance(source, str | Path) and is_feature_file(Path(source)):
                source = FeatureSet.load(Path(source))
            if isinstance(source, FeatureSet):
                self._digest.update(source.vectors.tobytes())
            else:
                self._note(read_dataset(source, settings).ratings)
        return {"target": target, "sources": self.frames.get("source")}

    def _note(self, ratings: Ratings) -> None:
        self._digest.update("\0".join([*ratings.user_ids, *ratings.item_ids]).encode())
        for column in (ratings.users, ratings.items, ratings.values):
            self._digest.update(b"" if column is None else column.tobytes())


def input_key(values: Mapping[str, Any]) -> str:
    """Equal for trials that read the same data in the same way."""
    return repr([values.get(key) for key in (*FILES, "source", *ReadSettings.model_fields)])
