"""Which of a trial's settings do nothing, so that a sweep spends no trials on them."""

import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from common.config.parts import IdleWarning
from common.config.train import TrainConfig
from common.config.transfer import TransferConfig
from common.transfer import idle as transfer
from common.transfer.feature_set import is_feature_file

IdleOf = Callable[[str, dict[str, Any]], Mapping[str, str]]
"""From a task and a trial's values to its idle settings, each with what would make it act."""


def by_settings(task: str, values: dict[str, Any]) -> Mapping[str, str]:
    """Those that are idle whatever the data."""
    if task == "train":
        from common.config.idle import Training, idle_settings

        return idle_settings(Training(TrainConfig.build(values)))
    settings = TransferConfig.build(values)
    releases = sum(not is_feature_file(Path(source)) for source in settings.sources)
    return transfer.idle_settings(transfer.Transfer(settings, len(settings.sources), releases))


def by_plan(
    values: dict[str, Any], axes: list[str], inputs: Mapping[str, Any]
) -> Mapping[str, str]:
    """Those of a training trial on these inputs. It is planned only if that could add an axis."""
    from common.config.idle import Training, idle_settings
    from simulations.training.designing import design

    settings = TrainConfig.build(values)
    surely = idle_settings(Training(settings))
    plainest = Training(settings.model_copy(update={"factors": 0}), has_features=False)
    if not (idle_settings(plainest).keys() - surely.keys()) & {*axes}:
        return surely
    with warnings.catch_warnings(action="ignore", category=IdleWarning):
        _, setup = design(settings, inputs)
    return idle_settings(Training(settings, setup.plan, setup.data["item_features"]))
