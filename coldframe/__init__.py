"""Federated cold-start recommenders on Flower, with privacy that is accounted and audited.

Start with `help(coldframe.train)`. Only the names that `dir(coldframe)` lists are public.
"""

import importlib
import importlib.util
from pathlib import Path
from typing import TYPE_CHECKING

# Imported on first use, so that `import coldframe` loads neither torch nor Ray. The API reference
# follows this order.
_EXPORTS = {
    "__version__": "common.versions",
    "train": "coldframe.api.training",
    "plan": "coldframe.api.training",
    "TrainingPlan": "coldframe.api.plans",
    "RoundRecord": "simulations.callbacks",
    "load": "coldframe.api.runs",
    "Run": "coldframe.api.runs",
    "Statement": "common.privacy.statement",
    "evaluate": "coldframe.api.scoring",
    "inspect": "coldframe.api.data",
    "export": "coldframe.api.exporting",
    "epsilon": "coldframe.api.privacy",
    "audit": "coldframe.api.auditing",
    "sweep": "coldframe.api.sweeping",
    "Study": "coldframe.api.sweeping",
    "report": "coldframe.api.reporting",
    "reproduce": "coldframe.api.reproducing",
    "features": "coldframe.api.transferring",
    "transfer": "coldframe.api.transferring",
    "TransferRun": "coldframe.api.transfer_runs",
    "FeatureSet": "common.transfer.feature_set",
    "Model": "common.models.own",
    "Mechanism": "common.privacy.mechanisms.base",
    "allow": "coldframe.api.plugins",
    "ledger": "coldframe.api.deploying",
    "InputError": "common.errors",
    "RunError": "common.errors",
}
_SUBMODULES = ("deploy", "flower", "options")

# The same names for type checkers. They must not see `__getattr__`, which would pass any name.
if TYPE_CHECKING:
    from coldframe import deploy as deploy
    from coldframe import flower as flower
    from coldframe import options as options
    from coldframe.api.auditing import audit as audit
    from coldframe.api.data import inspect as inspect
    from coldframe.api.deploying import ledger as ledger
    from coldframe.api.exporting import export as export
    from coldframe.api.plans import TrainingPlan as TrainingPlan
    from coldframe.api.plugins import allow as allow
    from coldframe.api.privacy import epsilon as epsilon
    from coldframe.api.reporting import report as report
    from coldframe.api.reproducing import reproduce as reproduce
    from coldframe.api.runs import Run as Run
    from coldframe.api.runs import load as load
    from coldframe.api.scoring import evaluate as evaluate
    from coldframe.api.sweeping import Study as Study
    from coldframe.api.sweeping import sweep as sweep
    from coldframe.api.training import plan as plan
    from coldframe.api.training import train as train
    from coldframe.api.transfer_runs import TransferRun as TransferRun
    from coldframe.api.transferring import features as features
    from coldframe.api.transferring import transfer as transfer
    from common.errors import InputError as InputError
    from common.errors import RunError as RunError
    from common.models.own import Model as Model
    from common.privacy.mechanisms.base import Mechanism as Mechanism
    from common.privacy.statement import Statement as Statement
    from common.transfer.feature_set import FeatureSet as FeatureSet
    from common.versions import __version__ as __version__
    from simulations.callbacks import RoundRecord as RoundRecord
else:
    __all__ = [*_EXPORTS, *_SUBMODULES]

    def __getattr__(name: str) -> object:
        if name in _SUBMODULES:
            return importlib.import_module(f"coldframe.{name}")
        if name not in _EXPORTS:
            raise AttributeError(f"module 'coldframe' has no attribute {name!r}")
        return getattr(importlib.import_module(_EXPORTS[name]), name)

    def __dir__() -> list[str]:
        return __all__


def _refuse_hidden_packages() -> None:
    home = Path(__file__).resolve().parent.parent
    for name in ("common", "client", "server", "simulations"):
        found = importlib.util.find_spec(name)
        if found and found.origin and Path(found.origin).resolve().parent != home / name:
            raise ImportError(
                f"{found.origin} hides Coldframe's own package {name!r}: rename it, or run from "
                "another folder"
            )


_refuse_hidden_packages()
