"""The `coldframe` command."""

import atexit
import gc
import importlib
import io
import pkgutil
import sys
import warnings

import typer

from coldframe import commands
from common.errors import InputError, RunError
from common.terminal import guard_output, guarded


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Federated cold-start recommenders, with privacy that is accounted and audited.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(lambda: None)
    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}").register(app)
    return app


def _spare_full_collections() -> None:
    """Make full garbage collections rare: walking torch and SciPy adds a tenth to a short run."""
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:
        _spare_full_collections()
        sys.stderr = guarded(sys.stderr)  # For good: a traceback may quote users' text too.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # Results are files, whatever the locale.
    try:
        with guard_output(), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: print(f"warning: {message}", file=sys.stderr)
            build_app()(arguments, prog_name="coldframe")
    except (InputError, RunError, OSError) as error:
        print(f"error: {error}", file=guarded(sys.stderr))
        sys.exit(2 if isinstance(error, InputError) else 1)
