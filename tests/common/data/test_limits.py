import gzip
import subprocess
import sys

import pandas as pd
import pytest

from common.config.reading import ReadSettings
from common.data import limits
from common.data.reader import read_ratings
from common.errors import InputError

FRAME = pd.DataFrame({"user": range(200), "item": 1, "rating": 3})
WRITERS = {
    "t.csv": FRAME.to_csv,
    "t.csv.gz": FRAME.to_csv,
    "t.csv.zip": FRAME.to_csv,
    "t.csv.tar": FRAME.to_csv,
    "t.parquet": FRAME.to_parquet,
    "t.xlsx": FRAME.to_excel,
}
# Reads under a cap on the memory that reading may add, and prints the refusal.
CAPPED = """
import resource, sys, psutil
from common.data.reader import InputError, ReadSettings, read_ratings
cap = psutil.Process().memory_info().data + 400 * 2**20
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
try:
    read_ratings(sys.argv[1], ReadSettings())
except InputError as error:
    print(error)
"""


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(
    ("limit", "value"), [("MAX_ROWS", 100), ("MAX_UNPACKED_BYTES", 1000), ("MAX_COLUMNS", 2)]
)
def test_input_past_a_limit_is_refused(tmp_path, monkeypatch, name, limit, value):
    WRITERS[name](tmp_path / name)
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(InputError, match=f"{name}.* past the limit"):
        read_ratings(tmp_path / name, ReadSettings())


def test_an_overlong_line_is_named(tmp_path):
    (tmp_path / "t.csv").write_text("1,2\n1," + "2" * limits.MAX_LINE_LENGTH + "\n")
    with pytest.raises(InputError, match=r"line 2 is past the limit"):
        read_ratings(tmp_path / "t.csv", ReadSettings())


def test_a_model_for_ml_32m_fits_and_a_far_larger_one_does_not():
    parameters = (200_948 + 87_585) * 256
    limits.check_model_size(parameters)
    with pytest.raises(InputError, match="past the limit of 2 GiB"):
        limits.check_model_size(100 * parameters)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's")
@pytest.mark.parametrize(
    ("piece", "repeats", "message"),
    [
        (b"1,2,3\n" * 10**6, 60, "rows"),
        (b"1,2,3\r" * 10**6, 60, "rows"),
        (b"1" * 2**24, 300, "characters a line"),
        (b"1," + b"2" * 2**20 + b"\n", 4200, "GiB unpacked"),
        (b"".join(b"%d" % n + b" 1" * (9000 + n) + b"\n" for n in range(600)), 10, "rows"),
    ],
    ids=["rows", "rows ending in CR", "line", "size", "lists"],
)
def test_the_real_limits_refuse_under_a_memory_cap(tmp_path, piece, repeats, message):
    path = tmp_path / "large.txt.gz"
    path.write_bytes(gzip.compress(piece) * repeats)
    refusal = subprocess.check_output([sys.executable, "-c", CAPPED, path], text=True)
    assert "past the limit" in refusal
    assert message in refusal
