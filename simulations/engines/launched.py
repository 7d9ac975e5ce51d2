"""The ServerApp behind `--engine ray`: serves a prepared run and reports to its launcher."""

import importlib
import json
import traceback
from pathlib import Path
from typing import Any

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

import client.app  # noqa: F401 - if a task imported it later, Flower could find it half made.
from common.errors import InputError, RunError

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    config = {key: str(value) for key, value in context.run_config.items()}
    with Path(config["events"]).open("a", buffering=1, encoding="utf-8") as events:

        def tell(*event: Any) -> None:
            events.write(json.dumps(event) + "\n")

        def progress(done: int, total: int, note: str) -> None:
            tell("progress", int(done), int(total), note)

        try:
            importlib.import_module(config["module"]).serve(grid, Path(config["folder"]), progress)
        except InputError as error:
            tell("refused", str(error))
            raise
        except Exception as error:
            kind = "" if isinstance(error, RunError) else f"{type(error).__name__}: "
            tell("failed", f"{kind}{error}", traceback.format_exc())
            raise
        tell("finished")
