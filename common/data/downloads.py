"""Data sets known by name: found in COLDFRAME_DATA, or fetched once from their publishers."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from common.errors import InputError, RunError

_MOVIELENS = "https://files.grouplens.org/datasets/movielens"
_AMAZON = "https://snap.stanford.edu/data/amazon/productGraph/categoryFiles"


@dataclass(frozen=True)
class Download:
    """Where a publisher keeps a data set, and its checksum.

    `folder` is what the archive unpacks to, where that is not the data set's name.
    """

    url: str
    sha256: str
    folder: str | None = None


DOWNLOADS = {
    "ml-100k": Download(
        f"{_MOVIELENS}/ml-100k.zip",
        "50d2a982c66986937beb9ffb3aa76efe955bf3d5c6b761f4e3a7cd717c6a3229",
    ),
    "ml-1m": Download(
        f"{_MOVIELENS}/ml-1m.zip",
        "a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20",
    ),
    "ml-10m": Download(
        f"{_MOVIELENS}/ml-10m.zip",
        "813c411ccb6122564edfe752e7f80c4dcc5aa25fa94c93622f6877a7ba252862",
        folder="ml-10M100K",
    ),
    "ml-20m": Download(
        f"{_MOVIELENS}/ml-20m.zip",
        "96f243c338a8665f6bcc89c53edf6ee39162a846940de6b7c8c48aeada765ff3",
    ),
    "ml-25m": Download(
        f"{_MOVIELENS}/ml-25m.zip",
        "8b21cfb7eb1706b4ec0aac894368d90acf26ebdfb6aced3ebd4ad5bd1eb9c6aa",
    ),
    "ml-latest-small": Download(
        f"{_MOVIELENS}/ml-latest-small.zip",
        "696d65a3dfceac7c45750ad32df2c259311949efec81f0f144fdfb91ebc9e436",
    ),
    "filmtrust": Download(
        "https://guoguibing.github.io/librec/datasets/filmtrust.zip",
        "de4a55cb4ae26f663d88e9ad1ba1fae2d0d6d7a7499e37dc5245bab470c2d13c",
    ),
    "amazon-digital-music": Download(
        f"{_AMAZON}/ratings_Digital_Music.csv",
        "fdf164882460ff26fa2521e01f6a9cf8005ad252ddce308dd03519064f02d80e",
    ),
    "amazon-video-games": Download(
        f"{_AMAZON}/ratings_Video_Games.csv",
        "f0ca171050c2e0f208d47f5267992476b21ab68a01439c21c8be1a4432982cfa",
    ),
    "amazon-movies-and-tv": Download(
        f"{_AMAZON}/ratings_Movies_and_TV.csv",
        "05fd3bbb387bca99f16b7a64a26abb736429da416e3cc0cc7423483e9ec4c265",
    ),
}


def resolve(source: str | Path) -> Path:
    """Find a path or a known name on this machine, and download a known one if it is absent.

    A path that exists wins over a name.
    """
    path, name = Path(os.path.expanduser(source)), str(source).lower()  # noqa: PTH111
    if name and os.path.exists(path):  # noqa: PTH110 (Path.exists raises on an overlong name)
        return path
    if name not in DOWNLOADS:
        known = "" if path.suffix else f", and no known name (demo, {', '.join(DOWNLOADS)})"
        raise InputError(f"{source}: no such file or folder{known}")
    download = DOWNLOADS[name]
    file_name = download.url.rpartition("/")[2]
    if home := os.environ.get("COLDFRAME_DATA"):
        for candidate in (name, download.folder or name, file_name):
            if (found := Path(home).expanduser() / candidate).exists():
                return found
    return _fetch(download, file_name)


def _fetch(download: Download, file_name: str) -> Path:
    """Download a file into the cache, unless it is there, and verify its checksum."""
    import pooch

    cache = Path(os.environ.get("COLDFRAME_CACHE") or pooch.os_cache("coldframe")).expanduser()
    by_hand = f"or put {file_name} in the folder that COLDFRAME_DATA names"
    checksum = f"sha256:{download.sha256}"
    try:
        fetched = pooch.retrieve(
            download.url, checksum, file_name, cache, progressbar=sys.stderr.isatty()
        )
    except OSError as error:
        problem = f"could not download {download.url} ({type(error).__name__})"
        raise RunError(f"{problem}: try again, {by_hand}") from error
    except ValueError as error:
        problem = f"{download.url} does not match its checksum, and was not kept"
        raise InputError(f"{problem}: try again, {by_hand}") from error
    return Path(fetched)
