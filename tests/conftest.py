import itertools
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from coldframe.cli import main

# Test tensors are tiny, and on a busy machine waiting threads slow them several times over.
os.environ.setdefault("OMP_NUM_THREADS", "1")
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """Keeps the plug-ins that tests allow out of the developer's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COLDFRAME_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets; tests that use it are skipped without one."""
    if not os.environ.get("COLDFRAME_DATA"):
        pytest.skip("COLDFRAME_DATA is not set")
    return Path(os.environ["COLDFRAME_DATA"]).resolve()


@dataclass
class Outcome:
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run the command line in this process."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        return Outcome(stopped.value.code, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def small_data():
    """Synthetic: 240 users, 40 items with features, about 14 ratings a user."""
    from common.data.demo import demo_dataset

    return demo_dataset(users=240, items=40, ratings_per_user=14)


@pytest.fixture(scope="session")
def small_frame(small_data):
    import pandas as pd

    ratings = small_data.ratings
    users, items = ratings.user_ids[ratings.users], ratings.item_ids[ratings.items]
    return pd.DataFrame({"user": users, "item": items, "rating": ratings.values})


@pytest.fixture
def train_small(small_data, tmp_path):
    """Train on the small set, or on `data`, into a new folder."""
    import coldframe

    numbers = itertools.count()

    def train(data=small_data, **options):
        return coldframe.train(data, **{"out": tmp_path / f"run-{next(numbers)}"} | options)

    return train
