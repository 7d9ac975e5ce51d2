"""The versions that a run records."""

from importlib.metadata import version

# Not read from metadata, since `flwr run` executes a bundle that was never installed.
__version__ = "0.1.0"


def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("flwr", "torch", "numpy")}
    return {"coldframe": __version__, **libraries}
