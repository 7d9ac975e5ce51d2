"""The largest input that is read. Each limit lies above what MovieLens 32M needs."""

from common.errors import InputError

MAX_ROWS = 50_000_000
MAX_LINE_BYTES = 2**20
MAX_UNPACKED_BYTES = 4 * 2**30
MAX_MODEL_BYTES = 2 * 2**30


def check_model_size(parameter_count: int) -> None:
    """Refuse a model before it is allocated. A parameter takes four bytes."""
    if 4 * parameter_count > MAX_MODEL_BYTES:
        raise InputError(
            f"a model of {parameter_count:,} parameters needs {4 * parameter_count / 2**30:.1f} "
            f"GiB, and the limit is {MAX_MODEL_BYTES / 2**30:g} GiB: use a smaller embedding or "
            "fewer items"
        )
