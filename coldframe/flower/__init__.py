"""Coldframe as a component of your own Flower app: a strategy and its ClientApp."""

from coldframe.flower.client_side import client_app
from coldframe.flower.server_side import ColdframeStrategy, strategy
from simulations.engines.local import LocalGrid

__all__ = ["ColdframeStrategy", "LocalGrid", "client_app", "strategy"]
