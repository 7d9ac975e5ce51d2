import re
import tomllib
from pathlib import Path

import coldframe
from coldframe import reference

ROOT = Path(__file__).parents[2]


def test_the_settings_page_is_current():
    assert (ROOT / "docs/reference/settings.md").read_text() == reference.page()


def test_the_version_is_the_packages():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert coldframe.__version__ == project["version"]


def test_every_public_name_resolves():
    assert all(getattr(coldframe, name) for name in coldframe.__all__)


def test_every_link_in_the_docs_leads_to_a_file_and_the_readme_lists_every_page():
    pages, linked = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")], {}
    for page in pages:
        targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
        linked[page] = {(page.parent / target).resolve() for target in targets}
        assert all(target.exists() for target in linked[page]), page
    assert set(pages[1:]) <= linked[pages[0]]
