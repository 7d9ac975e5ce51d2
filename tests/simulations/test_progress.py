from simulations.progress import progress_bar


def test_a_pipe_gets_a_line_for_each_tenth(capsys):
    with progress_bar("train") as progress:
        for done in range(1, 1001):
            progress(done, 1000, "rmse [b]0.9")
    out, err = capsys.readouterr()
    assert (out, len(err.splitlines())) == ("", 11)
    assert err.endswith("train 1000/1000 rmse [b]0.9\n")


def test_a_terminal_gets_a_bar_whose_note_stays_text(capsys, monkeypatch):
    for name, value in {"TTY_COMPATIBLE": "1", "FORCE_COLOR": "1", "TERM": "xterm"}.items():
        monkeypatch.setenv(name, value)
    with progress_bar("train") as progress:
        progress(3, 4, "[/odd]")
    out, err = capsys.readouterr()
    assert out == ""
    assert all(part in err for part in ("\x1b[", "3/4", "[/odd]"))


def test_hidden_progress_writes_nothing(capsys):
    with progress_bar("train", show=False) as progress:
        progress(1, 1, "note")
    assert capsys.readouterr() == ("", "")
