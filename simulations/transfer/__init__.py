"""The transfer task, as the engines see it."""

from simulations.transfer.preparing import prepare
from simulations.transfer.run import serve
from simulations.transfer.table import describe

__all__ = ["describe", "prepare", "serve"]
