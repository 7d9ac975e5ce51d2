"""Every constant of the private algorithm stands in `Priors`, and is accounted for."""

import ast
import itertools
from dataclasses import fields
from pathlib import Path
from typing import get_type_hints

from common.algorithms.empirical_bayes import priors
from common.algorithms.empirical_bayes.priors import Priors

SOURCE = Path(priors.__file__)
MODULES = [path for path in SOURCE.parent.glob("*.py") if path != SOURCE]
NAMES = [field.name for field in fields(Priors)]


def nodes(text):
    return ast.walk(ast.parse(text))


def stray_numbers(text):
    """Numbers but for 0, 1, 2 and a half, outside the module's named integers, which are places."""
    places = [
        node
        for line in ast.parse(text).body
        if isinstance(line, ast.Assign)
        for node in ast.walk(line)
        if isinstance(node, ast.Constant) and node.value in (3, 4)
    ]
    exempt = {(node.lineno, node.col_offset) for node in places}
    return [
        node.value
        for node in nodes(text)
        if isinstance(node, ast.Constant)
        and isinstance(node.value, int | float)
        and node.value not in (0, 1, 2, 0.5)
        and (node.lineno, node.col_offset) not in exempt
    ]


def test_no_other_module_holds_a_constant():
    assert len(MODULES) > 5
    assert not {path.name: found for path in MODULES if (found := stray_numbers(path.read_text()))}


def test_a_stray_constant_is_seen():
    assert stray_numbers("RATE = 0.3\nLAST = -3\ndef f(x): return 3 * x**2 / 2") == [0.3, 3]


def test_every_constant_is_used():
    used = {
        node.attr
        for path in MODULES
        for node in nodes(path.read_text())
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "PRIORS"
    }
    assert used == set(NAMES)


def test_every_constant_has_an_origin_and_a_meaning():
    origins = {hint.__metadata__ for hint in get_type_hints(Priors, include_extras=True).values()}
    assert origins == {("derived",), ("numerical",), ("fitted",)}
    (body,) = (node.body for node in nodes(SOURCE.read_text()) if isinstance(node, ast.ClassDef))
    explained = [
        line.target.id
        for line, following in itertools.pairwise(body)
        if isinstance(line, ast.AnnAssign) and isinstance(following, ast.Expr)
    ]
    assert explained == NAMES
