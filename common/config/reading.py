"""Options that settle what the reader cannot tell from a file."""

from common.config.base import Settings


class ReadSettings(Settings):
    """Shared by every command that reads data."""

    encoding: str | None = None
    """Text encoding of the files. Default: what a known layout declares, or UTF-8."""
    scale: str | None = None
    """Lowest and highest possible rating, as in 1:5. A release needs it to be public."""
