import tarfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from server.strategy import MetaStrategy


class KilledError(BaseException):
    pass


@pytest.fixture
def killed_at():
    """Within the block, die on the `count`th call of a method, once it has returned."""

    @contextmanager
    def killing(owner, name, count=1):
        original, calls = getattr(owner, name), []

        def dying(*arguments, **named):
            calls.append(original(*arguments, **named))
            if len(calls) == count:
                raise KilledError
            return calls[-1]

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(owner, name, dying)
            with pytest.raises(KilledError):
                yield

    return killing


@pytest.fixture
def asked(monkeypatch):
    """The number of each round for which users were asked to upload."""
    configure, numbers = MetaStrategy.configure_train, []

    def noting(strategy, number, *rest):
        numbers.append(number)
        return configure(strategy, number, *rest)

    monkeypatch.setattr(MetaStrategy, "configure_train", noting)
    return numbers


@pytest.fixture
def ratings(small_frame, tmp_path):
    small_frame.to_csv(path := tmp_path / "ratings.csv", index=False)
    return path


@pytest.fixture
def killed_run(cli, killed_at, ratings, tmp_path):
    """An unseeded private run of 6 rounds, killed in its third."""

    def run(*options):
        with killed_at(MetaStrategy, "aggregate_train", 3):
            cli("train", "--data", ratings, "--rounds", 6, "--out", tmp_path / "run", *options)
        return tmp_path / "run"

    return run


@pytest.fixture
def version_1(tmp_path):
    with tarfile.open(Path(__file__).parents[2] / "stored/v1.tar.xz") as archive:
        archive.extractall(tmp_path / "old", filter="data")
    return tmp_path / "old"
