"""A hash of what a class does: its compiled code, and the values that the code reads.

A class from a notebook has no source file to hash. Comments, docstrings and layout do not count.
Functions and classes of the same module are followed, and those of others count by name.
"""

import dis
import hashlib
import inspect
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import is_dataclass
from itertools import pairwise
from pathlib import PurePath
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any

import numpy as np

_PLAIN = (int, float, complex, str, bytes, range, slice, PurePath, np.generic)
# Python compiles `torch.f(x)` with or without these, by whether the same cell imports torch.
_SKIPPED = {"PUSH_NULL", "NOP", "EXTENDED_ARG"}
_STORES = {"STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR"}
_GROWS = ("append", "extend", "update", "setdefault")


def fingerprint(kind: type) -> str:
    """Return the hash, which is the same in every process of one Python version."""
    words = _Walk(kind).words(kind)
    return hashlib.sha256("\0".join(words).encode(errors="replace")).hexdigest()[:8]


def values_used(kind: type) -> list[object]:
    """Return the objects that the class's code refers to, directly or through its functions."""
    walk = _Walk(kind)
    list(walk.words(kind))
    return walk.reached


class _Walk:
    """Spells out a class, and all that it refers to, as a sequence of words."""

    def __init__(self, kind: type) -> None:
        self._module = kind.__module__
        self._open: list[object] = []
        self.reached: list[object] = []
        # What the methods themselves change, such as a log of calls, does not define the class.
        methods = inspect.getmembers_static(kind, inspect.isfunction)
        self._changing = {name for _, method in methods for name in _written(method.__code__)}

    def words(self, value: Any) -> Iterator[str]:
        if isinstance(value, _PLAIN):
            yield repr(value)
        elif not any(value is outer for outer in self._open):
            self._open.append(value)
            self.reached.append(value)
            yield type(value).__name__
            for part in self._parts(value):
                yield from self.words(part)
            self._open.pop()

    def _parts(self, value: Any) -> list[object]:
        match value:
            case type() | FunctionType() if value.__module__ != self._module:
                return [value.__module__, value.__qualname__]
            case type():
                members = [
                    (name, member)
                    for name, member in sorted(vars(value).items())
                    if name not in self._changing and (callable(member) or name[:2] != "__")
                ]
                return [value.__bases__, members]
            case FunctionType():
                return [value.__code__, value.__defaults__, value.__kwdefaults__, self._read(value)]
            case CodeType():
                return _instructions(value)
            case staticmethod() | classmethod():
                return [value.__func__]
            case property():
                return [value.fget]
            case list() | tuple():
                return [*value]
            case dict():
                return [*value.items()]
            case set() | frozenset():
                return [*sorted("".join(self.words(member)) for member in value)]
        if hasattr(type(value), "state_dict"):  # A torch module.
            return [value.state_dict()]
        if hasattr(type(value), "numpy"):  # A tensor.
            value = value.numpy(force=True)
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return [value.shape, hashlib.sha256(value.tobytes()).digest()]
        if is_dataclass(value) or isinstance(value, SimpleNamespace):
            return [getattr(value, "__dict__", None)]
        return [value.__name__] if inspect.ismodule(value) else []

    def _read(self, function: FunctionType) -> list[object]:
        """The global and enclosed values that a function reads, by name."""
        steps = _steps(function.__code__)
        names = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
        values = {name: function.__globals__.get(name) for name in names}
        values |= inspect.getclosurevars(function).nonlocals
        values["__wrapped__"] = getattr(function, "__wrapped__", None)
        return [(name, values[name]) for name in sorted(values.keys() - self._changing)]


def _instructions(code: CodeType) -> list[object]:
    """Each operation and its argument, with a jump's target as a count of operations."""
    steps = [step for step in dis.get_instructions(code) if step.opname not in _SKIPPED]
    offsets = [step.offset for step in steps]
    found: list[object] = [code.co_varnames]
    for step in steps:
        argument = bisect_left(offsets, step.argval) if step.opcode in dis.hasjrel else step.argval
        if step.opcode in dis.hasconst and step.arg is not None:
            argument = code.co_consts[step.arg]
        found += [step.opname.replace("LOAD_METHOD", "LOAD_ATTR"), argument]
    return found


def _steps(code: CodeType) -> Iterator[dis.Instruction]:
    """The instructions of a function, and of the functions and comprehensions inside it."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _steps(constant)


def _written(code: CodeType) -> Iterator[str]:
    """Yield the shared names that the code assigns to, or calls `append` and the like on."""
    for before, step in pairwise(_steps(code)):
        if "FAST" in before.opname and step.opname != "STORE_GLOBAL":
            continue  # A local's, as in `self.rate = rate`.
        if step.opname in _STORES:
            yield step.argval
        elif step.argval in _GROWS and isinstance(before.argval, str):
            yield before.argval
