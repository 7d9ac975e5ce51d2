"""A trained model with its catalogue and privacy statement: all that epsilon covers."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from common.arrays import Floats, Texts
from common.config.model import ModelSettings
from common.consent import beside
from common.data.catalogue import Catalogue
from common.data.histories import Scale
from common.privacy.statement import Statement
from common.storage import read_arrays, read_json, write_arrays, write_json

MODEL_FILE = "model.safetensors"


@dataclass(frozen=True)
class Release:
    """The item table covers the first items of the catalogue; the rest are known by features."""

    settings: ModelSettings
    parameters: dict[str, Floats]
    catalogue: Catalogue
    scale: Scale
    roster: Texts
    """The users of the user table, if there is one."""
    statement: Statement

    def save(self, folder: Path) -> None:
        header = {
            "settings": self.settings.model_dump() | {"method": Path(self.settings.method).name},
            "scale": [self.scale.low, self.scale.high],
        }
        arrays = self.parameters | {"features": self.catalogue.features}
        write_arrays(folder / MODEL_FILE, arrays, header, shared=True)
        public = self.catalogue.header() | {"roster": self.roster.tolist()}
        write_json(folder / "catalogue.json", public, shared=True)
        write_json(folder / "privacy.json", self.statement.model_dump(), shared=True)

    @classmethod
    def load(cls, folder: Path) -> Self:
        arrays, header = read_arrays(folder / MODEL_FILE)
        public = read_json(folder / "catalogue.json")
        settings = ModelSettings.build(header["settings"])
        return cls(
            settings=settings.model_copy(update={"method": beside(folder, settings.method)}),
            catalogue=Catalogue.from_header(public, arrays.pop("features")),
            parameters=arrays,
            scale=Scale(*header["scale"]),
            roster=np.array(public["roster"], dtype=object),
            statement=Statement(**read_json(folder / "privacy.json")),
        )
