"""Flower's internals that a simulation needs. The slow ones are imported on use."""

from typing import TYPE_CHECKING, Any

from flwr.app import Message
from flwr.serverapp import ServerApp
from flwr.supercore.run import Run as Run
from flwr.supercore.task_identity import TaskIdentity

if TYPE_CHECKING:
    from starlette.types import ASGIApp


def allow_messages(run_id: int, node_id: int) -> None:
    """Let `Message` be made outside a Flower run, which it refuses until this state is set."""
    try:
        _ = TaskIdentity.run_id
    except RuntimeError:
        TaskIdentity.run_id, TaskIdentity.task_id, TaskIdentity.node_id = run_id, 1, node_id


def set_message_id(message: Message, message_id: str) -> None:
    """Give a message its id as Flower's own grids do, since it has no setter."""
    vars(message.metadata)["_message_id"] = message_id


def run_simulation(server_app: ServerApp, **runtime: Any) -> None:
    """Run Flower's Simulation Runtime as `flwr-simulation` does, but under no SuperLink."""
    from flwr.simulation.run_simulation import _run_simulation
    from flwr.supercore.telemetry import EventType

    leaving = EventType.FLWR_SIMULATION_RUN_LEAVE
    _run_simulation(server_app=server_app, exit_event=leaving, is_app=True, **runtime)


def superlink_app() -> "tuple[ASGIApp, str, int]":
    """Return Flower's SuperLink, with its host and port, as `sys.argv` configures it."""
    from flwr.superlink.cli.flower_superlink import (
        SuperLinkLifespan,
        _parse_superlink_lifespan_config,
    )
    from flwr.superlink.main import create_app

    config = _parse_superlink_lifespan_config()
    return create_app(config, SuperLinkLifespan), config.host, config.port
