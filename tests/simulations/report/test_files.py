"""A report replaces what a report wrote, and nothing else."""

import stat
import tarfile
from pathlib import Path

import pytest

import coldframe
from common.storage import write_text
from simulations.report.page import write_or_warn, write_report

NAMES = ["report.html", "tables/accuracy.csv", "tables/accuracy.tex", "figures/accuracy.png"]


@pytest.fixture(autouse=True)
def _quick_figures(monkeypatch):
    def save(chart, stem):
        for kind in (".pdf", ".png"):
            write_text(stem.with_suffix(kind), repr(chart))

    monkeypatch.setattr("simulations.report.figures.save_figure", save)


@pytest.fixture(scope="module")
def runs(small_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    return [coldframe.train(small_data, seed=n, out=folder / str(n)).path for n in (0, 1)]


@pytest.fixture
def old(tmp_path):
    """A sweep with the report that version 1 wrote."""
    with tarfile.open(Path(__file__).parents[2] / "stored/v1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "sweep"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("earlier", ["nothing", "replaced", "edited"])
@pytest.mark.parametrize("name", NAMES)
def test_a_users_file_is_kept_and_nothing_is_written(cli, runs, tmp_path, name, earlier):
    if earlier != "nothing":
        coldframe.report(runs[0], out=tmp_path)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    with (tmp_path / name).open("a" if earlier == "edited" else "w") as file:
        file.write("run,mine\n")
    before = contents(tmp_path)
    done = cli("report", runs[1], "--out", tmp_path)
    assert (done.code, contents(tmp_path)) == (2, before)
    assert f"{tmp_path / name} is not as a report wrote it" in done.err


@pytest.mark.parametrize(
    "make",
    [
        lambda out: (out / "figures").write_text("mine"),
        lambda out: (out / "report.html").mkdir(),
        lambda out: (out / "report.html").symlink_to("elsewhere"),
    ],
)
def test_a_folder_or_link_in_the_way_is_refused(cli, runs, tmp_path, make):
    make(tmp_path)
    assert cli("report", runs[0], "--out", tmp_path).code == 2
    assert len(list(tmp_path.iterdir())) == 1


def test_a_report_replaces_an_earlier_one_and_is_private(runs, tmp_path):
    out = tmp_path / "out"
    coldframe.report(runs[0], out=out).unlink()
    (out / "tables/mine.csv").write_text("mine")
    for run in (*runs, *runs):
        coldframe.report(run, out=out)
    fresh = coldframe.report(runs[1], out=tmp_path / "fresh").parent
    for name in NAMES:
        assert (out / name).read_bytes() == (fresh / name).read_bytes()
        assert stat.S_IMODE((out / name).stat().st_mode) == 0o600
    assert (out / "tables/mine.csv").read_text() == "mine"


def test_the_report_of_version_1_is_replaced(old):
    before = contents(old)
    write_report([old], old, exports="none")
    coldframe.report(old)
    for name in ("report.html", "figures/accuracy.pdf", "figures/accuracy.png"):
        assert (old / name).read_bytes() != before[old / name]


@pytest.mark.parametrize("name", NAMES)
def test_a_users_file_among_those_of_version_1_is_kept(old, name):
    (old / name).write_text("mine")
    with pytest.warns(UserWarning, match="is not as a report wrote it"):
        write_or_warn(old, exports="headline")
    assert (old / name).read_text() == "mine"


def test_a_report_stays_out_of_a_release(cli, runs):
    before = contents(runs[0])
    done = cli("report", runs[0], "--out", runs[0] / "release/about")
    assert (done.code, contents(runs[0])) == (2, before)
