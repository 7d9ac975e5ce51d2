"""The one way in for ratings, item features, trust edges, pairs and predictions."""

import gzip
import importlib
import io
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from common.config.reading import ReadSettings
from common.data.tables import Dataset, Items, Ratings, Trust
from common.errors import InputError

Source = str | Path | pd.DataFrame


def _table(source: Any, names: list[str]) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        table = source.astype(str)
    else:
        path = Path(source) if isinstance(source, str) else source
        if not path.is_file():
            raise InputError(f"{path}: no such file")
        raw = path.read_bytes()
        raw = gzip.decompress(raw) if path.name.endswith(".gz") else raw
        text = raw.decode("latin-1" if path.name in ("u.item", "movies.dat") else "utf-8-sig")
        text = text.replace("::", "\t")
        first = text.partition("\n")[0]
        separator = "|" if path.name == "u.item" else next(s for s in "\t;, " if s in first)
        header = 0 if "user" in first.lower() or "id" + separator in first.lower() else None
        table = pd.read_csv(
            io.StringIO(text), sep=separator, header=header, dtype=str, na_filter=False
        )
    return table.set_axis([*names, *map(str, range(99))][: table.shape[1]], axis=1)


def read_ratings(source: Source, options: ReadSettings) -> Ratings:
    table = _table(source, ["user", "item", "rating", "time"])
    table = table.drop_duplicates(["user", "item"], keep="last")
    users, user_ids = pd.factorize(table["user"], sort=True)
    items, item_ids = pd.factorize(table["item"], sort=True)
    values, times = (table[n].to_numpy(float) if n in table else None for n in ("rating", "time"))
    if values is not None and (values == 1).all():
        values = None
    return Ratings(user_ids.to_numpy(object), item_ids.to_numpy(object), users, items, values, times)


def read_items(source: Source, options: ReadSettings) -> Items:
    table = _table(source, ["item", "title", "genres"])
    if table.shape[1] == 24:
        flags = table.iloc[:, 5:].to_numpy() == "1"
        tags = [tuple(f"genres={g}" for g in np.flatnonzero(row)) for row in flags]
    else:
        tags = [tuple(f"genres={g}" for g in row.split("|")) for row in table["genres"]]
    years = table["title"].str.extract(r"\((\d{4})\)")[0].astype(float).to_numpy()
    return Items(table["item"].to_numpy(object), table["title"].to_numpy(object), years, tags)


def read_trust(source: Source, options: ReadSettings) -> Trust:
    table = _table(source, ["a", "b"]).drop_duplicates(["a", "b"]).query("a != b")
    return Trust(table["a"].to_numpy(object), table["b"].to_numpy(object))


def read_pairs(source: Source, options: ReadSettings) -> pd.DataFrame:
    return _table(source, ["user", "item"])[["user", "item"]]


def read_predictions(source: Source, options: ReadSettings) -> pd.DataFrame:
    return _table(source, ["user", "item", "prediction"]).astype({"prediction": float})


def require_values(ratings: Ratings, name: str) -> None:
    if ratings.values is None:
        raise InputError(f"{name} has no ratings: use `coldframe transfer` for implicit data")


def read_dataset(
    data: Source | Dataset,
    options: ReadSettings,
    *,
    items: Source | None = None,
    social: Source | None = None,
) -> Dataset:
    if isinstance(data, Dataset):
        return data
    name, scale = "frame", None
    found: Any = data
    if not isinstance(data, pd.DataFrame):
        name = Path(data).name
        if name.startswith("demo") and not Path(data).exists():
            if name == "demo":
                return importlib.import_module("common.data.demo").demo_dataset()
            return importlib.import_module("common.data.demo_domains").demo_domain(name)
        home = Path(os.environ.get("COLDFRAME_DATA", "."))
        places = (Path(data), home / data, home / f"{data}.zip")
        found = next((place for place in places if place.exists()), Path(data))
        if found.suffix == ".zip":
            found = next(zipfile.Path(found).iterdir())
        if found.is_dir():
            files = {file.name: file for file in found.iterdir()}
            ratings = ("u.data", "ratings.dat", "ratings.csv", "ratings.txt")
            found = next(files[n] for n in ratings if n in files)
            known = (files[n] for n in ("u.item", "movies.dat", "movies.csv") if n in files)
            items = next(known, None) if items is None else items
            social = files.get("trust.txt") if social is None else social
        scale = {"ratings.txt": (0.5, 4.0), "ratings.csv": (0.5, 5.0)}.get(found.name)
        if found.name in ("u.data", "u1.base", "ratings.dat"):
            scale = (1.0, 5.0)
    if options.scale:
        low, high = options.scale.split(":")
        scale = (float(low), float(high))
    return Dataset(
        name,
        read_ratings(found, options),
        None if items is None else read_items(items, options),
        None if social is None else read_trust(social, options),
        scale,
    )
