"""`coldframe epsilon` and `coldframe audit`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from coldframe.flags import with_settings
from common.config.privacy import BudgetSettings
from common.errors import RunError
from common.privacy.statement import rounded_up
from common.text import labelled

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
# Noise too: the figure that a user copies must still meet the epsilon beside it.
_ROUNDED_UP = {
    *("epsilon", "epsilon_per_upload", "pure_epsilon", "epsilon_claimed"),
    *("delta", "noise_multiplier"),
}


def register(app: typer.Typer) -> None:
    app.command()(epsilon)
    app.command()(audit)


@with_settings(BudgetSettings, BudgetSettings.model_fields)
def epsilon(values: dict[str, Any], as_json: AsJson = False) -> None:
    """Work out the epsilon that some noise gives, or the noise that an epsilon needs."""
    from coldframe.api import privacy as api

    answer = api.epsilon(**values)
    shown = answer | {"epsilon": "no guarantee"} if answer["epsilon"] is None else answer
    print(json.dumps(answer, indent=1) if as_json else labelled(_readable(shown)))


def audit(
    run: Annotated[
        Path, typer.Argument(help="A run's folder, a feature file, a deployment or a node.")
    ],
    data: Annotated[
        str | None, typer.Option(metavar="NAME|PATH", help="The run's data, if it has moved.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Bound a run's epsilon from below with canaries, and attack its uploads and its model."""
    from coldframe.api import auditing as api

    report = api.audit(run, data)
    print(json.dumps(report, indent=1) if as_json else labelled(_readable(report)))
    if report.get("faults"):
        raise RunError(f"the audit found a fault: {'; '.join(report['faults'])}")


def _readable(answer: dict[str, Any], prefix: str = "") -> dict[str, str]:
    lines: dict[str, str] = {}
    for key, value in answer.items():
        label = prefix + key.replace("_", " ")
        if isinstance(value, dict):
            lines |= _readable(value, f"{label}: ")
        elif isinstance(value, list):
            lines[label] = "; ".join(value) or "none"
        elif isinstance(value, float):
            lines[label] = rounded_up(value, 6) if key in _ROUNDED_UP else f"{value:.6g}"
        elif value is not None and value is not False:
            lines[label] = str(value)
    return lines
