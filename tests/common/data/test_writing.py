import csv
import io

import pandas as pd
import pytest

from common.data.writing import write_csv


@pytest.mark.parametrize("dtype", ["str", object, "category"])
def test_formulas_become_text_and_numbers_stay_numbers(dtype):
    titles = ["=1+1", "+A1", "-2+3", "@SUM(1)", "\t=1", "a\r=1", "-5", "<script>", "'twas", None]
    frame = pd.DataFrame({"=title": pd.Series(titles, dtype=dtype), "score": -0.5})
    before, stream = frame.copy(), io.StringIO()
    write_csv(frame, stream)
    header, *rows = csv.reader(io.StringIO(stream.getvalue()))
    assert header == ["'=title", "score"]
    guarded = [
        "'=1+1",
        "'+A1",
        "'-2+3",
        "'@SUM(1)",
        "'\t=1",
        "a\n=1",
        "-5",
        "<script>",
        "'twas",
        "",
    ]
    assert rows == [[title, "-0.5"] for title in guarded]
    pd.testing.assert_frame_equal(frame, before)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")
    with pytest.raises(UnicodeEncodeError):
        write_csv(pd.DataFrame({"user": ["fine", "\ud800"]}, dtype=object), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
