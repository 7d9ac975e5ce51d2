"""The failures that users see as a message rather than a traceback."""


class InputError(ValueError):
    """Bad input or options (exit 2). The message names the file, line or option."""


class RunError(RuntimeError):
    """A run failed for a reason other than its input (exit 1)."""


class NothingSpentError(RunError):
    """A round failed before any user's budget was spent on it, so it may be run again."""


class DiskFullError(RunError, OSError):
    """A file could not be written for want of room. What was stored before is intact."""
