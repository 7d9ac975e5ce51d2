"""Auditing a finished run: canaries against its epsilon, and attacks on what it gave away."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from common.config.model import ModelSettings
from common.config.train import TrainConfig
from common.errors import InputError
from common.privacy.bounds import NOTE
from common.release import Release
from common.requests import Request, Shares
from common.storage import write_json
from simulations.audit.attacks import attack_membership, attack_uploads
from simulations.audit.canaries import audit_randomiser
from simulations.engines.run import run_task
from simulations.experiment import Experiment
from simulations.training.designing import Setup, read_experiment
from simulations.training.preparing import TrainFolder, prepare


def audit(path: Path, sources: Mapping[str, Any]) -> dict[str, Any]:
    """Audit a feature file, or a run, which keeps the report. `sources` replace the run's files."""
    if path.is_file() or TrainFolder(path).summary().get("task") == "transfer":
        from simulations.transfer.audit import audit_transfer

        report = audit_transfer(path, sources.get("data"))
    else:
        report = _audit_training(path, sources)
    if path.is_dir():
        write_json(TrainFolder(path).private / "audit.json", report)
    return report


def _audit_training(folder: Path, sources: Mapping[str, Any]) -> dict[str, Any]:
    run = TrainFolder(folder)
    if (summary := run.summary()).get("deployed"):
        raise InputError(f"{folder} was deployed, so its data is on the nodes: audit a simulation")
    setup = run.setup()
    if not setup.plan.rounds:
        raise InputError(f"{folder} has nothing to audit: {summary['method']} uploads nothing")
    experiment, release = _experiment(setup, sources), Release.load(run.release)
    attacks = [
        attack_uploads(experiment, release, request) for request in _requests(setup, summary)
    ]
    return {
        "mechanism": setup.statement.mechanism,
        **audit_randomiser(setup.plan, summary["bytes_per_upload"] // 4),
        **{name: _highest(found[name] for found in attacks) for name in attacks[0]},
        **_membership(setup, experiment, release, sources),
        "note": NOTE,
    }


def _experiment(setup: Setup, sources: Mapping[str, Any]) -> Experiment:
    try:
        experiment = read_experiment(setup.settings, sources)
    except InputError as error:
        raise InputError(f"an audit needs the run's data (see --data): {error}") from error
    if experiment.fingerprint() != setup.data["hash"]:
        raise InputError("this is not the data that the run trained on: give that with --data")
    return experiment


def _requests(setup: Setup, summary: Mapping[str, Any]) -> list[Request]:
    """The last round's kind of request, and the first's if that asked for the curvature."""
    plan, model = setup.plan, ModelSettings(**setup.settings.only(ModelSettings))
    kinds = [Shares(**summary["last_shares"])]
    if first := min(1.0, plan.curvature_rounds):
        kinds.append(Shares(curvature=first, bias=1 - first))
    clip = summary["curve"][-1].get("clip", plan.clip)
    return [
        Request(plan=plan, model=model, round=number, clip=clip, shares=shares)
        for number, shares in enumerate(kinds)
    ]


def _highest(values: Any) -> float | None:
    return max((value for value in values if value is not None), default=None)


def _membership(
    setup: Setup, experiment: Experiment, release: Release, sources: Mapping[str, Any]
) -> dict[str, Any]:
    """The attack needs users who were left out. A run without any is repeated with some."""
    if experiment.facts["ratings"]["support"]:
        return {
            "membership_auc": attack_membership(experiment, release),
            "membership_of": "this run",
        }
    kept = {key: value for key, value in sources.items() if key != "test"}
    with tempfile.TemporaryDirectory() as scratch:
        changes = {"test": None, "split": "scenarios", "out": scratch, "engine": "local"}
        settings = TrainConfig.build(setup.settings.given() | changes | {"gpus_per_node": 0})
        again = TrainFolder(prepare(settings, kept))
        experiment = Experiment.load(again.experiment)
        run_task("train", again.path, settings, show_progress=False)
        found = attack_membership(experiment, Release.load(again.release))
    return {"membership_auc": found, "membership_of": "a rerun without a fifth of the users"}
