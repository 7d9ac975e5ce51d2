"""The train task: a whole simulated experiment around the strategy that is deployed."""

from simulations.training.preparing import prepare
from simulations.training.run import serve
from simulations.training.table import describe

__all__ = ["describe", "prepare", "serve"]
