import pytest

from common.errors import InputError
from common.locks import exclusive


@pytest.mark.parametrize("name", ["", ".lock", "trial.lock"])
def test_a_second_holder_is_refused_until_the_first_lets_go(tmp_path, name):
    second = exclusive(tmp_path / name, refusal="in use")
    with exclusive(tmp_path / name), pytest.raises(InputError, match="in use"), second:
        pass
    with exclusive(tmp_path / name, refusal="in use"):
        pass


def test_a_missing_folder_is_not_made(tmp_path):
    with pytest.raises(FileNotFoundError), exclusive(tmp_path / "ledger"):
        pass
    assert not any(tmp_path.iterdir())
