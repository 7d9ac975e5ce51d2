"""The operator's run, against a SuperLink that is already up."""

import shutil
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from coldframe.deployment.settings import Profile
from common.config.base import EngineSettings
from common.config.train import DataSettings, TrainConfig
from common.config.transfer import TransferConfig
from common.consent import allow, require_allowed
from common.deployment import PUBLIC_FILE
from common.errors import InputError, RunError
from common.plugins import anchored, is_plugin
from common.runs import RunFolder
from server.members import read_members

if TYPE_CHECKING:
    from flwr.serverapp import Grid

_RETRY_SECONDS = 3
_CODE = ("privacy", "method")
_SIMULATED = {*DataSettings.model_fields, *EngineSettings.model_fields, "target", "source"}


def profile_of(operator: Path) -> Profile:
    return "metafrs" if (operator / PUBLIC_FILE).exists() else "idt"


def run_settings(profile: Profile, values: Mapping[str, Any]) -> TrainConfig | TransferConfig:
    settings = (TrainConfig if profile == "metafrs" else TransferConfig).build(values)
    if stray := _SIMULATED & values.keys():
        raise InputError(f"option {min(stray)} has no meaning in a deployed run")
    return settings


def operate(folder: Path, address: str, timeout: float, values: Mapping[str, Any]) -> Path:
    """Run to the end, and return the run's folder. `timeout` is for a round, in seconds."""
    read_members(folder)
    if not 0 < timeout < 1e7:
        raise InputError(f"--timeout {timeout:g}: expected a number of seconds above 0")
    out = Path(values.get("out") or time.strftime("runs/%Y%m%d-%H%M%S")).expanduser().absolute()
    plugins = {key: anchored(str(values[key])) for key in _CODE if is_plugin(str(values.get(key)))}
    settings = run_settings(profile_of(folder), {**values, **plugins, "out": out})
    for file in plugins.values():
        allow(file)
    if settings.resume and (run := RunFolder(out)).begun:
        settings = settings.build(run.settings() | settings.given())
        require_allowed(*(str(settings.given().get(key)) for key in _CODE))
    if settings.resume and RunFolder(out).finished:
        return out
    if isinstance(settings, TrainConfig):
        _train(folder, address, timeout, settings)
    else:
        _transfer(folder, address, timeout, settings, out)
    return out


def _train(folder: Path, address: str, timeout: float, settings: TrainConfig) -> None:
    from flwr.app import Context, RecordDict

    from server.deployed import app, prepare

    config = {"folder": str(folder), "run": str(prepare(folder, settings).path), "timeout": timeout}

    def serve(grid: "Grid", nodes: Mapping[str, int]) -> None:
        node_config: Any = config | {f"node:{name}": str(node) for name, node in nodes.items()}
        app(grid, Context(grid.run.run_id, 1, node_config, RecordDict(), {}))

    _connected(folder, address, timeout, serve)


def _transfer(
    folder: Path, address: str, timeout: float, settings: TransferConfig, out: Path
) -> None:
    from coldframe.api.transferring import transfer
    from coldframe.deployment.folders import TARGET_FILE
    from server.deployed_sources import gather_features

    inbox, asked = out.with_name(f".{out.name}.sources"), settings.for_source()
    if not read_members(folder):
        raise InputError(f"{folder} has no sources: add one with `coldframe deploy admit`")
    if not RunFolder(out).begun:
        if not settings.resume:
            shutil.rmtree(inbox, ignore_errors=True)

        def gather(grid: "Grid", nodes: Mapping[str, int]) -> None:
            gather_features(grid, nodes, asked, inbox, timeout)

        _connected(folder, address, timeout, gather)
    sources = sorted(inbox.glob("[!.]*.features"))
    options = {key: value for key, value in settings.given().items() if key not in _SIMULATED}
    transfer(folder / TARGET_FILE, sources, progress=True, **options)
    shutil.rmtree(inbox)


def _connected(
    folder: Path, address: str, timeout: float, work: Callable[["Grid", Mapping[str, int]], None]
) -> None:
    """Do work that can resume, again whenever the SuperLink is lost for less than `timeout`."""
    import httpx

    from server.submitting import submitted

    deadline = time.monotonic() + timeout
    while True:
        reached = False
        try:
            with submitted(folder, address) as (grid, nodes):
                reached = True
                return work(grid, nodes)
        except httpx.HTTPError as error:
            refused = isinstance(error, httpx.HTTPStatusError) or "CERTIFICATE" in str(error)
            cause = str(error).partition("\n")[0]
            if reached:
                deadline = time.monotonic() + timeout
            elif refused or time.monotonic() > deadline:
                raise RunError(
                    f"the SuperLink at {address} did not take the run: {cause}"
                ) from None
            print(f"warning: no SuperLink at {address}, trying again: {cause}", file=sys.stderr)
            time.sleep(_RETRY_SECONDS)
