import re
import shlex
import tomllib
from pathlib import Path

import typer

import coldframe
from coldframe import reference
from coldframe.cli import build_app

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def test_the_settings_page_is_current():
    assert (ROOT / "docs/reference/settings.md").read_text() == reference.page()


def test_the_version_is_the_packages():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert coldframe.__version__ == project["version"]


def test_every_public_name_resolves():
    assert all(getattr(coldframe, name) for name in coldframe.__all__)


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def links(page):
    """Yield the file and the anchor of each link that stays in the repository."""
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """Return the anchors that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_in_the_manual_leads_to_a_file_and_a_heading():
    broken = [
        f"{page.relative_to(ROOT)}: {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not broken


def test_the_readme_and_the_index_lead_to_every_page():
    readme, index = ROOT / "README.md", ROOT / "docs/README.md"
    assert index in dict(links(readme))
    assert not set(PAGES) - {readme, *dict(links(readme)), *dict(links(index))}


def shown_commands(page):
    """Yield the arguments of each `coldframe` command in a page's shell blocks."""
    for language, block in FENCE.findall(page.read_text(encoding="utf-8")):
        if language == "sh":
            lines = block.replace("\\\n", " ")
            for command in re.findall(
                r"(?:^|&&)\s*(?:\w+=\S+ )*coldframe (.*)", lines, re.MULTILINE
            ):
                yield shlex.split(re.split(r" (?:&&|\|) ", command)[0], comments=True)


def test_every_command_in_the_manual_exists_with_its_options():
    root = typer.main.get_command(build_app())
    shown = [(page.name, words) for page in PAGES for words in shown_commands(page)]
    assert len(shown) > 50
    for place, words in shown:
        command, rest = root, list(words)
        while hasattr(command, "commands"):
            assert rest[0] in command.commands, (place, words)
            command = command.commands[rest.pop(0)]
        known = {name for option in command.params for name in option.opts + option.secondary_opts}
        given = {word.partition("=")[0] for word in rest if word.startswith("--")}
        assert given <= {*known, "--help"}, (place, words)
