"""Flower app folders, made from the typed settings.

`python -m simulations.engines.bundle` rewrites the Flower tables of the pyproject.toml in the
current folder.
"""

import re
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import tomli_w

from common.config.base import Settings
from common.errors import InputError
from common.storage import write_text
from simulations.tasks import TASKS

CLIENT_APP = "client.app:app"
PACKAGES = ("client", "coldframe", "common", "server", "simulations")


def build_app(
    folder: Path,
    settings: Settings,
    server_app: str,
    plugins: Iterable[str | Path] = (),
    *,
    extra: Mapping[str, Any] | None = None,
    client_app: str = CLIENT_APP,
) -> Path:
    """Write an app that `flwr run FOLDER` starts wherever Coldframe is installed.

    Its run config, which every node sees, is `extra` and each setting, with "" for the default.
    Plug-in number N travels as plugin_N.py, and a setting that named the file gets that name.
    """
    folder.mkdir(parents=True, exist_ok=True)
    config = dict.fromkeys(type(settings).model_fields, "") | settings.given() | dict(extra or {})
    for number, plugin in enumerate(plugins):
        # Flower silently drops files with some names, such as test_*.py.
        name = f"plugin_{number}.py"
        try:
            shutil.copyfile(plugin, folder / name)
        except OSError as error:
            raise InputError(f"plugin {plugin}: {error.strerror}") from error
        config = {key: name if value == str(plugin) else value for key, value in config.items()}
    project = {"name": "coldframe-run", "version": "1.0.0", "description": "", "license": "MIT"}
    tables = _flower_tables(config, server_app, client_app)
    write_text(folder / "pyproject.toml", tomli_w.dumps({"project": project, **tables}))
    return folder


def checkout_tables() -> dict[str, Any]:
    """Return the tables that `flwr run .` needs in a checkout, with every setting declared."""
    keys = {key for task in TASKS.values() for key in task.settings.model_fields}
    config = dict.fromkeys(["task", *sorted(keys)], "")
    tables = _flower_tables(config, "simulations.app:app", CLIENT_APP)
    tables["tool"]["flwr"]["app"]["fab-include"] = [f"/{name}/**/*.py" for name in PACKAGES]
    return tables


def _flower_tables(config: Mapping[str, Any], server_app: str, client_app: str) -> dict[str, Any]:
    components = {"serverapp": server_app, "clientapp": client_app}
    app = {"publisher": "coldframe", "components": components, "config": config}
    return {"tool": {"flwr": {"app": app}}}


def update_pyproject(path: Path) -> None:
    """Replace the Flower tables, and leave the rest of the file as it is."""
    note = '# Written by `python -m simulations.engines.bundle`. "" stands for the default.\n'
    text = path.read_text(encoding="utf-8").replace(note, "")
    others = re.sub(r"(?ms)^\[tool\.flwr\b.*?(?=^\[|\Z)", "", text)
    write_text(path, f"{others.rstrip()}\n\n{note}{tomli_w.dumps(checkout_tables())}", shared=True)


if __name__ == "__main__":
    update_pyproject(Path("pyproject.toml"))
