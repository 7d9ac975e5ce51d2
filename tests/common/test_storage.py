import copy
import json
import pickle

import numpy as np
import pytest
from safetensors.numpy import save_file

from common.errors import InputError
from common.storage import read_arrays, read_json, write_arrays, write_json

CONTENT = {"rounds": 3, "by_size": {10: 0.1, 9: (1e-300, "é")}}


def test_json_is_plain_and_survives_reformatting(tmp_path):
    write_json(path := tmp_path / "a.json", CONTENT)
    plain = json.loads(path.read_text())
    assert list(plain) == ["format_version", "rounds", "by_size", "checksum"]
    path.write_text(json.dumps(plain, indent=4, ensure_ascii=False), "utf-8", newline="\r\n")
    assert read_json(path)["by_size"] == {"10": 0.1, "9": [1e-300, "é"]}


@pytest.mark.parametrize(
    "changes",
    [
        {"rounds": None},
        {"checksum": None},
        {"format_version": None},
        {"rounds": 2},
        {"more": 1},
        {"format_version": 1},
        {"format_version": 0, "checksum": None},
    ],
)
def test_json_with_a_key_changed_or_gone_is_refused(tmp_path, changes):
    write_json(path := tmp_path / "a.json", CONTENT)
    changed = json.loads(path.read_text()) | changes
    path.write_text(json.dumps({key: one for key, one in changed.items() if one is not None}))
    with pytest.raises(InputError, match=r"a\.json is .*damaged"):
        read_json(path)


def test_no_zeroed_byte_flipped_bit_or_cut_changes_what_is_read(tmp_path):
    table = np.arange(6, dtype=np.float32).reshape(2, 3).T
    write_arrays(path := tmp_path / "a.bin", {"table": table, "one": np.array(7)}, {"scale": 5})
    whole, refused = path.read_bytes(), 0
    for at, byte in enumerate(whole):
        changed = (whole[:at] + bytes([new]) + whole[at + 1 :] for new in (0, byte ^ 1, byte ^ 16))
        for damaged in {whole[:at], *changed} - {whole}:
            path.write_bytes(damaged)
            with pytest.raises(InputError, match=r"a\.bin"):
                read_arrays(path)
            refused += 1
    assert refused > 3 * len(whole)
    path.write_bytes(whole)
    np.testing.assert_array_equal(read_arrays(path)[0]["table"], table)


def test_version_1_opens_and_what_it_lacks_is_blamed_on_the_file(tmp_path):
    (tmp_path / "a.json").write_text('{"format_version": 1, "data": {"users": 2}}')
    save_file({"table": np.ones(2)}, tmp_path / "a.bin", {"coldframe": '{"format_version": 1}'})
    document, (arrays, _) = read_json(tmp_path / "a.json"), read_arrays(tmp_path / "a.bin")
    assert copy.deepcopy(document) == {"format_version": 1, "data": {"users": 2}}
    for name, entries in [("a.json", document["data"]), ("a.bin", arrays)]:
        with pytest.raises(InputError) as caught:
            entries["items"]
        message = f"{tmp_path / name} is missing or damaged: it lacks 'items'"
        assert str(caught.value) == str(pickle.loads(pickle.dumps(caught.value))) == message
