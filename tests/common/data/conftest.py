import pytest

from common.config.reading import ReadSettings
from common.data.reader import read_dataset


@pytest.fixture
def saved(tmp_path):
    def save(text, name="data.csv", encoding="utf-8"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


@pytest.fixture
def read(saved):
    return lambda text, **options: read_dataset(saved(text), ReadSettings.build(options))


@pytest.fixture(scope="session")
def listed():
    """A data set's rows as a set of (user, item) or (user, item, rating)."""

    def list_rows(dataset):
        found = dataset.ratings
        values = [] if found.values is None else [found.values]
        return {
            *zip(found.user_ids[found.users], found.item_ids[found.items], *values, strict=True)
        }

    return list_rows
