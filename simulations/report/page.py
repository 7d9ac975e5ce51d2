"""From folders of runs and sweeps to a report."""

import re
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from common.data.writing import write_csv
from common.runs import RunFolder
from common.storage import write_text
from common.text import labelled
from simulations.report.comparison import Section
from simulations.report.files import write_files
from simulations.report.provenance import (
    cost_facts,
    failures_section,
    pick_notes,
    privacy_section,
    repeat_section,
)
from simulations.report.rankings import ranking_sections
from simulations.report.ratings import rating_sections
from simulations.report.runs import Shown
from simulations.report.template import render

Exports = Literal["none", "headline", "all"]
"""Which figures to write as files, at a third of a second each. Tables come with any."""


@dataclass(frozen=True)
class Part:
    """Sections under one heading. `prefix` keeps its files apart from another part's."""

    heading: str
    prefix: str
    sections: list[Section]


def write_or_warn(folder: Path, exports: Exports = "none") -> None:
    """For the end of a run, which a fault in its report must not lose."""
    try:
        write_report([folder], folder, exports=exports)
    except Exception as error:
        warnings.warn(
            f"{folder} is finished, but its report failed ({type(error).__name__}: {error}); "
            "`coldframe report` tries again",
            stacklevel=2,
        )


def write_report(folders: Sequence[Path], out: Path, *, exports: Exports) -> Path:
    runs, studies = _read(folders)
    groups = _by_data([run for found in runs.values() for run in found])
    parts = [Part("", "", list(filter(None, [failures_section(studies)]))), *_data_parts(groups)]
    closing = [privacy_section(groups, studies), repeat_section(runs, studies)]
    parts.append(Part("All data sets" if groups[1:] else "", "", closing))
    methods = dict.fromkeys(run.summary["method"] for found in groups for run in found)
    names = dict.fromkeys(_data_name(found[0]) for found in groups)
    title = f"{', '.join(methods)} on {', '.join(names)}" if groups else "No trial finished"
    about = [_data_facts(groups[0])] if len(groups) == 1 else []
    notes = [note for study in studies.values() for note in (*study["notes"], *pick_notes(study))]
    page = render(title=title, about=about, notes=notes, parts=parts)
    return write_files(out, page, {} if exports == "none" else _exported(parts, exports))


def describe_study(folder: Path) -> str:
    runs, studies = _read([folder])
    blocks = []
    for part in _data_parts(_by_data(*runs.values())):
        first = part.sections[0]
        blocks += [part.heading, *(table.text() for table in first.tables if table)]
    heading = "Test scores, with 95% intervals (the experimenter's view: no epsilon covers them)"
    cost = labelled(cost_facts(*studies.values()))
    return "\n\n".join(
        filter(None, [heading * bool(blocks), *blocks, *pick_notes(*studies.values()), cost])
    )


def _read(folders: Sequence[Path]) -> tuple[dict[str, list[Shown]], dict[str, dict[str, Any]]]:
    """Each folder's finished runs, and the summaries of those that are sweeps."""
    distinct = len({folder.name for folder in folders}) == len(folders)
    runs, studies = {}, {}
    for folder in folders:
        name, summary = folder.name if distinct else str(folder), RunFolder(folder).summary()
        if summary.get("task") != "sweep":
            runs[name] = [Shown.read(folder)]
            continue
        studies[name] = summary
        runs[name] = [
            Shown.read(
                folder / "trials" / trial["name"],
                tuned={axis: trial["axes"][axis] for axis in summary["tuned"]},
                best=trial["best"],
                picked_by_split="split" in trial,
            )
            for trial in summary["trials"]
            if not trial["error"]
        ]
    return runs, studies


def _by_data(runs: Sequence[Shown]) -> list[list[Shown]]:
    """Scores on different data, or on another kind of split, never share a chart."""
    groups = defaultdict(list)
    for run in runs:
        data = run.summary["data"]
        size = data.get("interactions") or sum(data["ratings"].values())
        groups[run.task, data["name"], data.get("split"), size].append(run)
    return list(groups.values())


def _data_parts(groups: Sequence[Sequence[Shown]]) -> Iterator[Part]:
    for number, runs in enumerate(groups, 1):
        sections = (rating_sections if runs[0].task == "train" else ranking_sections)(runs)
        name = re.sub(r"[^a-z0-9]+", "-", runs[0].summary["data"]["name"].lower())[:40]
        heading, prefix = (_data_facts(runs), f"{number}-{name}-") if groups[1:] else ("", "")
        yield Part(heading, prefix, list(filter(None, sections)))


def _data_name(run: Shown) -> str:
    data = run.summary["data"]
    return f"{data['name']}{' (synthetic)' * data['synthetic']}"


def _data_facts(runs: Sequence[Shown]) -> str:
    data = runs[0].summary["data"]
    size = f"{_data_name(runs[0])}: {data['users']:,} users"
    if runs[0].task == "transfer":
        sources = dict.fromkeys(one["name"] for run in runs for one in run.summary["sources"])
        size += f", {data['items']:,} items, {data['interactions']:,} interactions"
        return f"{size}; source: {', '.join(sources) or 'none'}"
    ratings = data["ratings"]
    return (
        f"{size} train on {ratings['train']:,} ratings of {data['items']:,} items; "
        f"{ratings['test']:,} test ratings (split: {data['split']})"
    )


def _exported(parts: Sequence[Part], exports: Exports) -> dict[str, bytes]:
    """The figures and tables, by their paths in the report's folder."""
    with tempfile.TemporaryDirectory() as draft:
        _export(parts, Path(draft), exports)
        files = sorted(Path(draft).glob("*/*"))
        return {path.relative_to(draft).as_posix(): path.read_bytes() for path in files}


def _export(parts: Sequence[Part], out: Path, exports: Exports) -> None:
    from simulations.report.figures import save_figure

    for part in parts:
        for section in part.sections:
            for table in filter(None, section.tables):
                path = out / "tables" / f"{part.prefix}{table.name}"
                write_csv(table.frame(), path.with_suffix(".csv"))
                write_text(path.with_suffix(".tex"), table.latex())
            if exports == "all" or section.title == "Accuracy":
                for chart in filter(None, section.charts):
                    save_figure(chart, out / "figures" / f"{part.prefix}{chart.name}")
