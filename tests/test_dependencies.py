import tomllib
from importlib.metadata import version
from pathlib import Path

from packaging.requirements import Requirement


def test_flower_is_pinned_and_every_other_dependency_has_a_lower_bound():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    allowed = {one.name: one.specifier for one in map(Requirement, project["dependencies"])}
    assert str(allowed.pop("flwr")) == f"=={version('flwr')}"
    assert [name for name, versions in allowed.items() if "0" in versions] == []
    assert "0.17.5" not in allowed["typer"]  # It crashes on --help.
