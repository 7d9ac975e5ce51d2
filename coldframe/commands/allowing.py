"""`coldframe allow`."""

from pathlib import Path
from typing import Annotated

import typer

from common import consent


def register(app: typer.Typer) -> None:
    app.command()(allow)


def allow(file: Annotated[Path, typer.Argument(help="A model's or mechanism's .py file.")]) -> None:
    """Let somebody else's run execute the Python file that it needs. Read the file first."""
    consent.allow(file)
    print(f"Runs may now execute {file}, for as long as its content stays the same.")
