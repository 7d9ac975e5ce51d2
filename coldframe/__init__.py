"""Federated cold-start recommenders on Flower. Only the names exported here are public."""

import importlib
import importlib.util
from pathlib import Path
from typing import Any

# Imported on first use, so that `import coldframe` loads neither torch nor Ray.
_EXPORTS = {
    "__version__": "common.versions",
    "InputError": "common.errors",
    "RunError": "common.errors",
    "train": "coldframe.api.training",
    "plan": "coldframe.api.training",
    "Mechanism": "common.privacy.mechanisms.base",
    "Model": "common.models.own",
    "allow": "common.consent",
    "load": "coldframe.api.runs",
    "evaluate": "coldframe.api.scoring",
    "inspect": "coldframe.api.data",
    "export": "coldframe.api.exporting",
    "epsilon": "coldframe.api.privacy",
    "audit": "coldframe.api.auditing",
    "features": "coldframe.api.transferring",
    "transfer": "coldframe.api.transferring",
    "deploy": "coldframe.api.deploying",
    "ledger": "coldframe.api.deploying",
    "reproduce": "coldframe.api.reproducing",
    "sweep": "coldframe.api.sweeping",
    "report": "coldframe.api.reporting",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'coldframe' has no attribute {name!r}")
    return getattr(importlib.import_module(_EXPORTS[name]), name)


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
