"""The server's step on every parameter (Algorithm 1)."""

import numpy as np
import torch

from common.adam import adam_step
from common.arrays import Floats
from common.config.train import TrainConfig
from common.errors import RunError
from common.models.gradients import RATINGS_PER_LOSS
from common.models.layout import ENCODER, ITEM_TABLE, Layout
from common.privacy.plan import Plan
from server.learner import Heard, Learner
from server.signs import decode

_WEIGHT_RATE = 0.3
_BIAS_L2 = 1 / 6
# The newest weights get this many times an equal share of the running average.
_RECENCY = 5


class Descent(Learner):
    def __init__(self, settings: TrainConfig, plan: Plan, layout: Layout, initial: Floats) -> None:
        self._settings, self._plan, self._layout = settings, plan, layout
        self.state = {
            "parameters": initial.copy(),
            "average": initial.copy(),
            "mean": np.zeros_like(initial),
            "square": np.zeros_like(initial),
            "steps": np.zeros((), dtype=np.int64),
        }
        # Uploads are means over users, so the penalty is shared out among them too.
        self._tables = layout.starts[ENCODER]
        self._l2 = np.zeros_like(initial)
        self._l2[: self._tables] = settings.l2 / (RATINGS_PER_LOSS * plan.users)
        layout.views(self._l2)[ITEM_TABLE][:, 0] *= _BIAS_L2

    def model(self) -> Floats:
        return self.state["average" if self._settings.averaging else "parameters"]

    def learn(self, heard: Heard) -> None:
        parameters = torch.from_numpy(self.state["parameters"])
        gradient = torch.from_numpy(self._gradient(heard))
        gradient.addcmul_(torch.from_numpy(self._l2), parameters)
        rate = self._settings.learning_rate
        self._step(gradient, slice(self._tables), rate, floor=1e-7)
        self._step(gradient, slice(self._tables, None), _WEIGHT_RATE * rate, floor=1e-5)
        self.state["steps"] += 1
        if not parameters.sum().isfinite():
            raise RunError(
                f"training diverged in round {heard.request.round + 1}: lower learning_rate"
            )
        newest = min(1.0, _RECENCY / int(self.state["steps"]))
        torch.from_numpy(self.state["average"]).lerp_(parameters, newest)

    def _gradient(self, heard: Heard) -> Floats:
        if heard.users is None:
            return heard.values
        offered = heard.request.offered(heard.users, heard.request.strata(self._layout.size))
        signs = decode(self._plan, heard.values, np.full(1, 2 / self._plan.sample_size))
        total = np.bincount(offered.ravel(), signs.expected.ravel(), self._layout.size)
        return (total / heard.count).astype(np.float32)

    def _step(self, gradient: torch.Tensor, part: slice, rate: float, floor: float) -> None:
        """`floor` keeps Adam from blowing rounding errors up into steps."""
        parameters, mean, square = (
            torch.from_numpy(self.state[name][part]) for name in ("parameters", "mean", "square")
        )
        if self._settings.optimiser == "sgd":
            parameters.sub_(gradient[part], alpha=rate)
            return
        state = [mean], [square], [torch.tensor(float(self.state["steps"]))]
        adam_step([parameters], [gradient[part]], *state, rate=rate, square_decay=0.99, floor=floor)
