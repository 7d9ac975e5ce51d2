"""What a Flower message carries: named arrays and a JSON header."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, RecordDict
from numpy.typing import NDArray

# The code of an error reply that stands for an InputError. Flower's own codes are below 100.
BAD_INPUT = 1002
NODE_FAILED = 1001
REFUSED = 1003


def freeze(array: NDArray[Any]) -> Array:
    """An immutable copy, which any number of messages can share."""
    if array.dtype.hasobject:
        raise TypeError("a message cannot carry Python objects: put text in the header")
    # Bare bytes: parsing the header of Flower's .npy form costs more than copying a megabyte.
    return Array(array.dtype.str, array.shape, "raw", array.tobytes())


def pack(arrays: Mapping[str, NDArray[Any] | Array], header: Mapping[str, Any]) -> RecordDict:
    """Message content that later changes to `arrays` or `header` do not reach."""
    record = ArrayRecord()
    for name, array in arrays.items():
        record[name] = array if isinstance(array, Array) else freeze(array)
    return RecordDict({"arrays": record, "header": ConfigRecord({"json": json.dumps(header)})})


def unpack(content: RecordDict) -> tuple[dict[str, NDArray[Any]], dict[str, Any]]:
    """The arrays and header given to `pack`, as copies that the caller may change."""
    arrays = {
        name: np.frombuffer(array.data, array.dtype).reshape(array.shape).copy()
        for name, array in content.array_records["arrays"].items()
    }
    return arrays, json.loads(str(content.config_records["header"]["json"]))
