"""One trial, wherever it runs. It may be started again at any moment."""

import hashlib
import json
import secrets
import shutil
import traceback
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from common.config.parts import IdleWarning
from common.config.reading import ReadSettings
from common.config.train import TrainConfig
from common.config.transfer import TransferConfig
from common.errors import InputError, RunError
from common.locks import exclusive
from common.runs import RunFolder
from common.storage import write_text
from simulations.report.files import PAGE

# All that a private release depends on, beside the source's data and the noise.
_RELEASE_SETTINGS = {"epsilon", "delta", "dim", "rows", "users_over", *ReadSettings.model_fields}


@dataclass(frozen=True)
class StudyFolder(RunFolder):
    COMMAND = "sweep"

    def trial(self, name: str) -> RunFolder:
        return RunFolder(self.path / "trials" / name)

    @property
    def abandoned(self) -> Path:
        """The plans of attempts that were cut short, whose uploads still count."""
        return self.private / "abandoned"

    @property
    def attempts(self) -> Path:
        """A copy of each attempt's plan, which still counts if the trial's folder is deleted."""
        return self.private / "attempts"

    @property
    def log(self) -> Path:
        return self.private / "trials.log"


@dataclass(frozen=True)
class Job:
    task: str
    study: StudyFolder
    name: str
    values: dict[str, Any]
    threads: int
    gpu: bool
    release_seed: int | None
    audit: bool
    implied: dict[str, Any] = field(default_factory=dict)
    """Settings for a trial that has yet to begin, in a sweep of an earlier format version."""

    @property
    def run(self) -> RunFolder:
        return self.study.trial(self.name)

    @property
    def lacks_report(self) -> bool:
        """The report comes last, so without it the trial's prepared data may still be there."""
        return not (self.run.path / PAGE).exists()

    @property
    def lacks_audit(self) -> bool:
        """A finished run in which nothing was sent has nothing to audit."""
        if not self.audit or (self.run.private / "audit.json").exists():
            return False
        return bool(self.run.summary().get("sources") or self.run.summary()["rounds"])


def run_job(job: Job, inputs: Mapping[str, Any]) -> str | None:
    """None if the trial finished; else its cause on the first line, and then the traceback."""
    try:
        # A worker that Ray has given up on may not have died yet.
        with exclusive(job.study.work / f"{job.name}.lock"):
            if not job.run.finished:
                # The sweep has named the idle settings once, for all its trials.
                with warnings.catch_warnings(action="ignore", category=IdleWarning):
                    _run(job, inputs)
            elif job.lacks_report:
                from simulations.finishing import wrap_up

                wrap_up(job.run)
            if job.lacks_audit:
                _audit(job, inputs)
    except Exception as error:
        kind = "" if isinstance(error, InputError | RunError) else f"{type(error).__name__}: "
        return f"{kind}{' '.join(str(error).split())}\n{traceback.format_exc()}"
    return None


def _run(job: Job, inputs: Mapping[str, Any]) -> None:
    import torch

    from simulations.engines.run import run_task

    # Ray schedules on the GPUs it was told of, whether or not they exist.
    cuda = job.gpu and torch.cuda.is_available()
    out = str(job.run.path)
    values = job.values | {"out": out, "resume": job.run.begun, "cpus_per_node": job.threads}
    if job.task == "train":
        training = TrainConfig.build(values | {"gpus_per_node": float(cuda)})
        run_task("train", _prepare_training(job, training, inputs), training, show_progress=False)
    else:
        transfer = TransferConfig.build(values | {"device": "cuda" if cuda else None})
        run_task(
            "transfer", _prepare_transfer(job, transfer, inputs), transfer, show_progress=False
        )


def _prepare_training(job: Job, settings: TrainConfig, inputs: Mapping[str, Any]) -> Path:
    from server.charges import has_lost_round
    from simulations.training.preparing import TrainFolder, prepare

    run = TrainFolder(job.run.path)
    if has_lost_round(run.work):
        # Resuming would skip the rounds that were charged and lost, and so bias this point.
        job.study.abandoned.mkdir(exist_ok=True)
        run.path.rename(aside := job.study.abandoned / f"{job.name}.{secrets.token_hex(4)}")
        shutil.rmtree(RunFolder(aside).work, ignore_errors=True)
    if not run.begun:
        settings = TrainConfig.build(job.implied | settings.given() | {"resume": False})
    prepare(settings, inputs)
    plan = run.plan.read_text(encoding="utf-8")
    write_text(job.study.attempts / f"{hashlib.sha256(plan.encode()).hexdigest()[:16]}.json", plan)
    return run.path


def _prepare_transfer(job: Job, settings: TransferConfig, inputs: Mapping[str, Any]) -> Path:
    """A private source releases once for all the trials that ask the same of it."""
    from common.transfer.feature_set import FeatureSet
    from common.transfer.release import release
    from common.transfer.releases import RELEASES
    from common.transfer.stored import StoredDomain
    from simulations.transfer.preparing import TransferFolder, prepare

    run = TransferFolder(prepare(settings, **inputs))
    asked = settings.model_dump(include=_RELEASE_SETTINGS)
    for number, source in enumerate(run.read_plan()["sources"], 1):
        if not RELEASES[settings.privacy].protects or run.features(number).exists():
            continue
        key = json.dumps([source["path"] or number, asked], sort_keys=True)
        name = hashlib.sha256(key.encode()).hexdigest()[:16]
        shared = job.study.private / "releases" / f"{name}.features"
        with exclusive(job.study.work / f"{name}.lock"):
            if not shared.exists():
                request = settings.for_source().model_copy(update={"seed": job.release_seed})
                ratings = StoredDomain.load(run.shard(number)).ratings
                release(ratings, request, key=int(name, 16)).save(shared)
        FeatureSet.load(shared).save(run.features(number))
    return run.path


def _audit(job: Job, inputs: Mapping[str, Any]) -> None:
    from simulations.audit import audit
    from simulations.report.page import write_or_warn

    audit(job.run.path, inputs if job.task == "train" else {})
    write_or_warn(job.run.path)
