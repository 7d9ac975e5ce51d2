"""The settings reference. `python -m coldframe.reference` rewrites docs/reference/settings.md."""

from pathlib import Path

from common.config.base import EngineSettings, Settings
from common.config.model import ModelSettings
from common.config.optimiser import OptimiserSettings
from common.config.privacy import PrivacySettings
from common.config.reading import ReadSettings
from common.config.sweep import SweepSettings
from common.config.train import DataSettings, TrainConfig
from common.config.transfer import TransferConfig
from common.storage import write_text

_INTRODUCTION = """# Settings

Give any setting as `--set KEY=VALUE`, as a line of a `--config` TOML file, as a keyword of the
Python API, or in Flower's `--run-config`. The common ones also have flags. A flag wins over
`--set`, which wins over the file. `python -m coldframe.reference` writes this page from the code.
"""
_SHARED: list[type[Settings]] = [ReadSettings, EngineSettings]
_TRAINING: list[type[Settings]] = [DataSettings, ModelSettings, PrivacySettings, OptimiserSettings]
# A title, its class, and the classes whose fields other sections show.
_SECTIONS: list[tuple[str, type[Settings], list[type[Settings]]]] = [
    ("Every command: reading files", ReadSettings, []),
    ("`train` and `transfer`: the engine", EngineSettings, []),
    ("`train`: data and split", DataSettings, _SHARED),
    ("`train`: the model", ModelSettings, []),
    ("`train`: privacy", PrivacySettings, []),
    ("`train`: the server's step under `trains=all`", OptimiserSettings, []),
    ("`train`: the run", TrainConfig, _SHARED + _TRAINING),
    ("`transfer` and `features`", TransferConfig, _SHARED),
    ("`sweep`", SweepSettings, []),
]


def page() -> str:
    lines = [_INTRODUCTION]
    for title, settings, elsewhere in _SECTIONS:
        lines += [f"## {title}\n", "| setting | default | meaning |", "| --- | --- | --- |"]
        for name, field in settings.model_fields.items():
            if not any(name in other.model_fields for other in elsewhere):
                unset = field.default is None or field.is_required()
                default = "" if unset else f"`{str(field.default).lower()}`"
                meaning = " ".join((field.description or "").split()).replace("|", "\\|")
                lines.append(f"| `{name}` | {default} | {meaning} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    write_text(Path("docs/reference/settings.md"), page(), shared=True)
