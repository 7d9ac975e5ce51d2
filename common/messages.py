"""What a Flower message carries: named arrays and a JSON header."""

import json
from collections.abc import Mapping
from functools import lru_cache
from io import BytesIO
from typing import Any, Literal

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, RecordDict
from numpy.typing import NDArray

# The code of an error reply that stands for an InputError. Flower's own codes are below 100.
BAD_INPUT = 1002
NODE_FAILED = 1001
REFUSED = 1003
# The start of a .npy file of version 1.0. Two bytes with the length of its header follow.
_MAGIC = np.lib.format.magic(1, 0)
_NUMPY = "numpy.ndarray"


def freeze(array: NDArray[Any]) -> Array:
    """Copy an array into Flower's form, which `Array.numpy()` opens and many messages can share."""
    if array.dtype.hasobject:
        raise TypeError("a message cannot carry Python objects: put text in the header")
    # One copy of the values, where Flower's own constructor makes two.
    data = b"".join((_npy_header(array.dtype.str, array.shape), np.ascontiguousarray(array).data))
    return Array(str(array.dtype), array.shape, _NUMPY, data)


def pack(arrays: Mapping[str, NDArray[Any] | Array], header: Mapping[str, Any]) -> RecordDict:
    """Build a message's content, which later changes to `arrays` or `header` do not reach."""
    record = ArrayRecord()
    for name, array in arrays.items():
        record[name] = array if isinstance(array, Array) else freeze(array)
    return RecordDict({"arrays": record, "header": ConfigRecord({"json": json.dumps(header)})})


def unpack(content: RecordDict) -> tuple[dict[str, NDArray[Any]], dict[str, Any]]:
    """Return the arrays and header given to `pack`, as copies that the caller may change."""
    arrays = {name: _thaw(array) for name, array in content.array_records["arrays"].items()}
    return arrays, json.loads(str(content.config_records["header"]["json"]))


@lru_cache(maxsize=256)
def _npy_header(dtype: str, shape: tuple[int, ...]) -> bytes:
    file = BytesIO()
    fields = {"descr": dtype, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, fields)
    return file.getvalue()


def _thaw(array: Array) -> NDArray[Any]:
    """Skip the .npy header: parsing it is slow, and would allocate whatever size it claims."""
    data, length_end = array.data, len(_MAGIC) + 2
    if array.stype != _NUMPY or not data.startswith(_MAGIC):
        raise ValueError("a message's array is not in NumPy's form")
    start = length_end + int.from_bytes(data[len(_MAGIC) : length_end], "little")
    order: Literal["C", "F"] = "F" if b"'fortran_order': True" in data[:start] else "C"
    return np.frombuffer(data, array.dtype, offset=start).reshape(array.shape, order=order).copy()
