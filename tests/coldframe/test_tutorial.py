"""The tutorial's commands, as they are printed, on a synthetic file."""

import re
import shlex
from pathlib import Path

import pandas as pd
import psutil

TUTORIAL = (Path(__file__).parents[2] / "docs/tutorial.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", TUTORIAL, re.DOTALL)


def test_the_tutorial_runs_and_leaves_what_it_names(
    cli, small_data, small_frame, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    small_frame.to_csv("ratings.csv", index=False)
    Path("users.txt").write_text("\n".join(small_data.roster))
    genres = ["|".join(tag.partition("=")[2] for tag in tags) for tags in small_data.items.tags]
    pd.DataFrame({"item": small_data.items.ids, "genres": genres}).to_csv("items.csv", index=False)
    commands = [shlex.split(block.replace("\\\n", "")) for block in blocks("sh")]
    assert [words[1] for words in commands] == ["inspect", "train", "sweep", "audit", "report"]
    before = psutil.Process().children()
    for program, *arguments in commands:
        done = cli(*arguments)
        assert (program, done.code) == ("coldframe", 0), done.err
        assert "warning" not in done.err
    assert psutil.Process().children() == before
    for path in re.findall(r"`((?:study|first)/.*?)`", TUTORIAL):
        assert Path(path).exists()
    assert len(pd.read_csv("study/results.csv")) == 8
    assert len(pd.read_csv("study/tables/attacks.csv")) == 1
    (script,) = blocks("python")
    exec(script, {})
    assert capsys.readouterr().out.startswith("central: epsilon")
