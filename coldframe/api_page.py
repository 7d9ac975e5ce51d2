"""Writes the reference page of the Python API from its signatures and docstrings."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import coldframe
from coldframe.keywords import SETTINGS_HEADING, WRITTEN_SIGNATURE
from simulations.engines.bundle import PACKAGES

_INTRODUCTION = """# Python API

<!-- fmt:off -->

This page lists every public name. [Work in a notebook](../how-to/notebook.md) shows them in use.
`**options` stands for the [settings](settings.md) as keywords, which `help(coldframe.train)` also
lists; their types are the `TypedDict`s in `coldframe.options`. `python -m coldframe.reference`
writes this page from the docstrings.
The fields of a run's `summary` have [their own page](summary.md).

The examples run as tests. They assume `import coldframe`, a pandas frame `ratings` with the columns
user, item and rating, the folder `run` from `coldframe.train(ratings, out="run")`, and the folder
`transferred` from `coldframe.transfer(out="transferred")`.
"""
_SECTION = re.compile(r"^(Args|Attributes|Returns|Raises|Example):\n", re.MULTILINE)


def public_objects() -> Iterator[tuple[str, Any]]:
    """Yield each public function, class, method and property, under its full name."""
    for name in vars(coldframe)["__all__"]:
        found = getattr(coldframe, name)
        if inspect.ismodule(found):
            for inner in getattr(found, "__all__", ()):
                yield from _with_members(f"coldframe.{name}.{inner}", getattr(found, inner))
        elif callable(found):
            yield from _with_members(f"coldframe.{name}", found)


def api_page() -> str:
    """Return the page as Markdown."""
    return "\n".join([_INTRODUCTION, *(_entry(name, found) for name, found in public_objects())])


def _with_members(name: str, found: object) -> Iterator[tuple[str, Any]]:
    yield name, found
    if not inspect.isclass(found):
        return
    ours = [kind for kind in found.__mro__ if kind.__module__.partition(".")[0] in PACKAGES]
    members = {key: member for kind in reversed(ours) for key, member in vars(kind).items()}
    for key, member in members.items():
        is_code = inspect.isfunction(member) or isinstance(member, property | cached_property)
        if is_code and member.__doc__ and not key.startswith("_"):
            yield f"{found.__name__}.{key}", member


def _entry(name: str, found: Any) -> str:
    blocks = [f"{'##' if name.startswith('coldframe.') else '###'} `{name}`"]
    if inspect.isfunction(found):
        blocks.append(f"```text\n{_call(found)}\n```")
    text = inspect.cleandoc(found.__doc__ or "").partition(SETTINGS_HEADING)[0]
    summary, *sections = _SECTION.split(text)
    blocks.append(summary.strip())
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        blocks.append(_section(title, textwrap.dedent(body).strip()))
    return "\n\n".join(blocks) + "\n"


def _call(function: Any) -> str:
    """Give the call as it is written, with `**options` for the settings and without types."""
    written = vars(function).get(WRITTEN_SIGNATURE) or inspect.signature(function)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for name, parameter in written.parameters.items()
        if name != "self"
    ]
    call = f"{function.__name__}{inspect.Signature(parameters)}"
    return textwrap.fill(call, 100, subsequent_indent="    ")


def _section(title: str, body: str) -> str:
    if title == "Example":
        words, prompt, code = body.partition(">>>")
        return f"{words}```pycon\n{prompt}{code}\n```"
    if title == "Returns":
        return f"**Returns:** {body}"
    entries = (entry.partition(": ") for entry in re.sub(r"\n +", " ", body).splitlines())
    listed = [f"- `{name}`: {text}" for name, _, text in entries]
    return "\n".join([f"**{title.replace('Args', 'Arguments')}:**", "", *listed])
