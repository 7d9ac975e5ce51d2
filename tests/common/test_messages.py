import numpy as np
import pytest
from flwr.app import Array
from flwr.common.serde import recorddict_from_proto, recorddict_to_proto

from common.messages import freeze, pack, unpack


@pytest.mark.parametrize(
    "array",
    [
        np.arange(12, dtype=np.float32).reshape(3, 4).T,
        np.arange(10)[::3],
        np.zeros((0, 4)),
        np.array(2.5),
        np.array([True, False]),
        np.arange(3, dtype=">i4"),
    ],
)
def test_arrays_and_header_survive_the_wire(array):
    header = {"seed": 2**100, "name": "é\n", "nested": [None, 0.1]}
    arrays, got = unpack(recorddict_from_proto(recorddict_to_proto(pack({"a": array}, header))))
    np.testing.assert_array_equal(arrays["a"], array, strict=True)
    assert got == header
    np.testing.assert_array_equal(freeze(array).numpy(), array, strict=True)
    # A mod may put an array of Flower's own making in its place.
    np.testing.assert_array_equal(unpack(pack({"a": Array(array)}, {}))[0]["a"], array, strict=True)


def test_neither_side_can_change_the_other():
    weights, header = np.ones(3), {"users": [1]}
    content = pack({"w": weights, "shared": freeze(weights)}, header)
    weights[:] = 7
    header["users"].append(2)
    unpack(content)[0]["w"][:] = 9
    arrays, got = unpack(content)
    assert arrays["w"].tolist() == arrays["shared"].tolist() == [1, 1, 1]
    assert got == {"users": [1]}


def test_objects_are_refused():
    with pytest.raises(TypeError, match="objects"):
        pack({"ids": np.array(["a"], dtype=object)}, {})


@pytest.mark.parametrize(
    "array",
    [
        Array("float32", (1,), "raw", b"1234"),
        Array("float32", (10**12,), "numpy.ndarray", freeze(np.ones(3, np.float32)).data),
        Array("object", (1,), "numpy.ndarray", freeze(np.ones(1)).data),
    ],
)
def test_an_array_that_is_not_what_it_claims_is_refused(array):
    with pytest.raises(ValueError, match=r"NumPy's form|reshape|OBJECT"):
        unpack(pack({"a": array}, {}))
