"""Store in a run's folder all that the run needs, or reopen the folder to resume it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common.config.model import ModelSettings
from common.config.train import TrainConfig
from common.consent import allow, beside, require_allowed
from common.errors import InputError
from common.models.base import Centralised
from common.models.registry import build_model
from common.plugins import anchored, is_plugin
from common.privacy.plan import Plan
from common.privacy.statement import Statement
from common.runs import RunFolder
from common.storage import read_json, replacing, write_json
from simulations.training.designing import FILE_SETTINGS, IN_MEMORY, Setup, design

_CODE_SETTINGS = ("privacy", "method")


@dataclass(frozen=True)
class TrainFolder(RunFolder):
    @property
    def experiment(self) -> Path:
        return self.work / "experiment.safetensors"

    @property
    def prepared(self) -> bool:
        return (self.private / "plan.json").exists()

    def write_setup(self, setup: Setup) -> None:
        if is_plugin(method := setup.settings.method):
            # The run uses this copy from now on, so a later edit of the file cannot change it.
            with replacing(Path(beside(self.release, method)), shared=True) as copy:
                copy.write_bytes(Path(method).read_bytes())
        content = {
            "settings": setup.settings.model_dump(exclude={"out", "resume"}),
            "plan": setup.plan.model_dump(),
            "privacy": setup.statement.model_dump(),
            "data": setup.data,
        }
        write_json(self.private / "plan.json", content)

    def setup(self, *, checked: bool = False) -> Setup:
        """Refuses plug-ins that the user has not asked for, unless `prepare` has `checked` them."""
        stored = read_json(self.private / "plan.json")
        settings, statement = TrainConfig.build(stored["settings"]), Statement(**stored["privacy"])
        settings = settings.model_copy(update={"method": beside(self.release, settings.method)})
        plan = Plan(**stored["plan"])
        if not checked:
            require_allowed(settings.method, settings.privacy, plan.budget.privacy)
        return Setup(settings, plan, statement, stored["data"])


def prepare(settings: TrainConfig, frames: Mapping[str, Any] | None = None) -> Path:
    """`frames` are objects to read in place of the files that `settings` name."""
    frames, settings = frames or {}, completed(settings)
    lacking = [
        key for key in FILE_SETTINGS if getattr(settings, key) == IN_MEMORY and key not in frames
    ]
    if lacking and settings.resume and TrainFolder(Path(settings.out or "").expanduser()).prepared:
        run = TrainFolder.begin(settings.out, settings.given(), resume=True)
        run.setup()  # Refuses code that the user has not asked for.
        return run.path
    experiment, setup = design(settings, frames)
    run = TrainFolder.begin(settings.out, settings.given(), resume=settings.resume)
    with run.locked():
        if not run.prepared:
            experiment.save(run.experiment)
            run.write_setup(setup)
        elif run.setup().data["hash"] != setup.data["hash"]:
            raise InputError(f"--resume: the data has changed since {run.path} began")
    return run.path


def completed(settings: TrainConfig) -> TrainConfig:
    """With absolute paths, and on resuming with the settings that the run began with."""
    given = settings.given()
    for key in FILE_SETTINGS:
        if given.get(key, "demo") != "demo" and (path := Path(given[key]).expanduser()).exists():
            given[key] = str(path.absolute())
    given |= {key: anchored(given[key]) for key in _CODE_SETTINGS if key in given}
    for file in filter(is_plugin, (given.get(key, "") for key in _CODE_SETTINGS)):
        allow(file)
    run = RunFolder(Path(settings.out or "").expanduser())
    stored = run.settings() if settings.resume and settings.out and run.begun else {}
    require_allowed(*(str((stored | given).get(key)) for key in _CODE_SETTINGS))
    if isinstance(
        build_model(ModelSettings(**TrainConfig.build(stored | given).only(ModelSettings))),
        Centralised,
    ):
        given = _without_privacy(stored | given)
    return TrainConfig.build(stored | given)


def _without_privacy(given: dict[str, Any]) -> dict[str, Any]:
    if given.get("privacy", "none") != "none" or "epsilon" in given:
        raise InputError(
            f"option method={given['method']} is not federated, so it takes no privacy"
        )
    return {"validation_share": 0.0} | given | {"privacy": "none"}
