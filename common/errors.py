"""The two failures that users see as a message rather than a traceback."""


class InputError(ValueError):
    """Bad input or options (exit 2). The message names the file, line or option."""


class RunError(RuntimeError):
    """A run failed for a reason other than its input (exit 1)."""
