"""A digest of a run's settings that is the same in every process, so that a checkpoint can know its run.

Pickles will not do: they name a module's function without its code, and differ from run to run.
"""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import dis
import functools
import hashlib
import importlib.util
import inspect
import re
import sys
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

import bayes_ppl
from bayes_ppl.core.model import Model

#: Where caches, properties, Numba and NumPy keep the function that they wrap.
_WRAPPED = ("__wrapped__", "fget", "func", "py_func", "pyfunc")


def fingerprint(*values: Any) -> str:
    """Return a digest of data, models and functions, with the code and the values that a function uses."""
    digest = hashlib.blake2b()
    for part in _parts((bayes_ppl.__version__, values), {}):
        digest.update(part if isinstance(part, bytes) else f"{part!r};".encode())
    return digest.hexdigest()


def _parts(value: Any, seen: dict[int, tuple[int, Any]]) -> Iterator[Any]:
    if value is None or isinstance(value, str | bytes | int | float | complex | np.generic):
        yield value
    elif isinstance(value, np.ndarray) and value.dtype != object:
        yield from (value.dtype.str, value.shape, value.tobytes())
    elif id(value) in seen and not isinstance(value, tuple):
        yield f"object {seen[id(value)][0]}"
    else:
        seen[id(value)] = len(seen), value
        yield type(value).__name__
        for member in _members(value):
            yield from _parts(member, seen)
        yield "end"


def _members(value: Any) -> list[Any]:
    pymc = sys.modules.get("pymc")
    if pymc and isinstance(value, pymc.Model):
        return _graph(value)
    match value:
        case Model():
            return [type(value), value.fields()]
        case Mapping():
            return list(value.items())
        case list() | tuple():
            return list(value)
        case set() | frozenset():
            return sorted(map(repr, value))
        case functools.partial():
            return [value.func, value.args, value.keywords]
        case MethodType():
            return [value.__func__, value.__self__]
        case ModuleType():
            return [value.__name__, _contents(value) if _own_module(value.__name__) else None]
        case SimpleNamespace() | argparse.Namespace():
            return [vars(value)]
        case CodeType():
            return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
        case FunctionType() | type() if _installed(value):
            return [value.__module__, value.__qualname__]
        case FunctionType():
            codes = list(_codes(value.__code__))
            used = [value.__globals__.get(name) for code in codes for name in code.co_names]
            used += [module for code in codes for module in _own_imports(code, value)]
            enclosed = inspect.getclosurevars(value).nonlocals
            return [value.__code__, value.__defaults__, value.__kwdefaults__, enclosed, used]
        case type():
            return [value.__qualname__, value.__bases__, _contents(value)]
    if hasattr(value, "__array__"):
        columns = list(getattr(value, "columns", ()))
        return [columns, np.asarray(value).tolist()] if np.ndim(value) else [str(value)]
    if not _installed(type(value)):
        return [type(value), object.__getstate__(value)]
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    # A frozen SciPy distribution shows its parameters so. Other libraries' objects have what they print.
    shown = [getattr(value, name, None) for name in ("__name__", "name", "dist", "args", "kwds", *_WRAPPED)]
    return [*shown, re.sub(r" at 0x\w+", "", repr(value))]


def _contents(owner: ModuleType | type) -> list[tuple[str, Any]]:
    """Return what a module or class defines, without Python's own bookkeeping."""
    return [
        (name, value)
        for name, value in sorted(vars(owner).items())
        if isinstance(value, FunctionType) or not name.startswith(("__", "_abc_"))
    ]


def _installed(code: FunctionType | type) -> bool:
    """Say whether ``code`` belongs to this package, to Python or to an installed library."""
    return not _own_module(code.__module__ or "__main__")


def _own_module(name: str) -> bool:
    """Say whether the module ``name``, imported or not, is the user's."""
    package = name.partition(".")[0]
    if package == "bayes_ppl" or package in sys.stdlib_module_names:
        return False
    if package == "__main__":
        return True
    spec = sys.modules[package].__spec__ if package in sys.modules else importlib.util.find_spec(package)
    places = [spec.origin, *(spec.submodule_search_locations or ())] if spec else []
    return not any(re.search("(site|dist)-packages", place or "") for place in places)


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _codes(inner)


def _own_imports(code: CodeType, function: FunctionType) -> Iterator[ModuleType]:
    """Yield the user's modules that ``code`` imports as it runs."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    # An import follows its depth and the names that it takes.
    for depth, taken, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME" and (depth.argval or _own_module(step.argval)):
            with contextlib.suppress(ImportError):
                yield __import__(step.argval, function.__globals__, None, taken.argval, depth.argval)


def _graph(model: Any) -> list[Any]:
    from pytensor.compile import SharedVariable
    from pytensor.graph.basic import Constant
    from pytensor.graph.traversal import ancestors

    def describe(outputs: list[Any]) -> list[Any]:
        nodes = list(ancestors(outputs))
        numbers = {variable: number for number, variable in enumerate(nodes)}
        described = []
        for variable in nodes:
            if variable.owner:
                op = variable.owner.op
                inner = describe(op.inner_outputs) if hasattr(op, "inner_outputs") else None
                described.append([str(op), inner, [numbers[each] for each in variable.owner.inputs]])
            elif isinstance(variable, Constant | SharedVariable):
                described.append([variable.data if isinstance(variable, Constant) else variable.get_value()])
        return described

    variables = [*model.basic_RVs, *model.deterministics, *model.potentials]
    observations = [model.rvs_to_values[variable] for variable in model.observed_RVs]
    transforms = [type(model.rvs_to_transforms[variable]) for variable in model.free_RVs]
    return [[variable.name for variable in variables], transforms, describe([*variables, *observations])]
