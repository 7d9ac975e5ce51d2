import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from coldframe.cli import main

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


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
