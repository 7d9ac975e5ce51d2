import io
import tomllib
import zipfile
from pathlib import Path

import pytest
from flwr.cli.build import build_fab_from_disk

from common.config.base import EngineSettings
from common.errors import InputError
from simulations.engines.bundle import PACKAGES, build_app, checkout_tables, update_pyproject

ROOT = Path(__file__).parents[3]


class PluginSettings(EngineSettings):
    plugin: str | None = None
    note: str = ""


def bundled(folder):
    return zipfile.ZipFile(io.BytesIO(build_fab_from_disk(folder)))


def test_the_checkout_declares_every_setting():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["flwr"]
    hint = "run: python -m simulations.engines.bundle"
    assert declared == checkout_tables()["tool"]["flwr"], hint


def test_the_checkouts_bundle_holds_the_packages_whole_and_nothing_else():
    files = [path for name in PACKAGES for path in (ROOT / name).rglob("*") if path.is_file()]
    needed = {
        path.relative_to(ROOT).as_posix()
        for path in files
        if "__pycache__" not in path.parts and path.name != "py.typed" and path.name[0] != "."
    }
    assert set(bundled(ROOT).namelist()) == needed | {"pyproject.toml", ".info/CONTENT"}


def test_regenerating_touches_only_the_flower_tables(tmp_path):
    path = tmp_path / "pyproject.toml"
    path.write_text('# mine\n[a]\nb = 1\n\n[tool.flwr.app.config]\nstale = ""\n\n[c]\nd = [2]\n')
    update_pyproject(path)
    once = path.read_text()
    update_pyproject(path)
    assert path.read_text() == once
    assert once.startswith("# mine\n")
    assert tomllib.loads(once) == {"a": {"b": 1}, "c": {"d": [2]}, **checkout_tables()}


def test_an_app_carries_its_settings_as_text_and_its_plugin(tmp_path):
    plugin = tmp_path / "test_model.py"  # A name that Flower would drop.
    plugin.write_text("ANSWER = 42\n")
    settings = PluginSettings(plugin=str(plugin), note='a "b"\n[c] = \\', nodes=3)
    app = build_app(tmp_path / "app", settings, "simulations.app:app", [plugin], extra={"k": 1})
    bundle = bundled(app)
    flower = tomllib.loads(bundle.read("pyproject.toml").decode())["tool"]["flwr"]["app"]
    config = flower["config"]
    assert flower["components"]["serverapp"] == "simulations.app:app"
    assert bundle.read(config["plugin"]) == b"ANSWER = 42\n"
    assert (config["note"], config["nodes"], config["engine"]) == (settings.note, 3, "")
    assert config["k"] == 1


def test_a_missing_plugin_is_named(tmp_path):
    with pytest.raises(InputError, match=r"plugin .*gone\.py"):
        build_app(tmp_path, PluginSettings(), "simulations.app:app", [tmp_path / "gone.py"])
