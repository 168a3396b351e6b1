"""Compile a PyMC model once, and refit it with new data.

Two models share compiled code only if their graphs are equal, node for node and constant for constant,
and their variables have the same shapes. They may then differ only in the values of their ``pm.Data``,
and those are copied in on every use. So the cache can change no result.
"""

from __future__ import annotations

import hashlib
import sys
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any

import cloudpickle
import numpy as np
import pymc as pm
from pytensor.compile import SharedVariable
from pytensor.compile.ops import FromFunctionOp
from pytensor.graph.basic import Constant, Variable
from pytensor.tensor.random.type import RandomType

from bayes_ppl.backends.pymc.graph import copied, shape_function

_MOST_MODELS = 32
# Compiled functions hold their data, so each thread has its own.
_local = threading.local()


class _UnknownCodeError(Exception):
    """The graph calls users' code, which may read data that the graph does not show."""


class _Template:
    """A private copy of a model, and whatever has been compiled from it."""

    def __init__(self, model: pm.Model) -> None:
        self.model = copied(model)
        self.data = _describe(self.model)[1]
        for index, variable in enumerate(self.data):
            if self.model.named_vars.get(variable.name) is not variable:
                variable.name = f"unnamed data {index}"
        self.shapes = shape_function(self.model.unobserved_RVs)
        self.built: dict[Hashable, Any] = {}


def reusable[T](model: pm.Model, build: Callable[[pm.Model], T]) -> Callable[[], T]:
    """Return a function that gives ``build(copy)``, where a lasting copy of ``model`` now holds its data.

    ``build`` is part of the key, so it is a module-level function or class. What it returns must read
    the copy's shared variables each time it is used, and is valid until another model fills the copy.
    """
    try:
        key, data = _describe(model)
    except _UnknownCodeError:
        built = vars(model).get("_kept_builds", {})
        if build not in built:
            built[build] = build(model)
        return lambda: built[build]
    templates = vars(_local).setdefault("templates", OrderedDict())
    template = templates[key] = templates.pop(key, None) or _Template(model)
    if len(templates) > _MOST_MODELS:
        templates.popitem(last=False)
    values = [variable.get_value() for variable in data]

    def filled() -> _Template:
        for kept, value in zip(template.data, values, strict=True):
            kept.set_value(value, borrow=True)
        return template

    purpose = (build, filled().shapes())
    if purpose not in template.built:
        template.built[purpose] = build(template.model)
    return lambda: filled().built[purpose]


def compiled[T](model: pm.Model, build: Callable[[pm.Model], T]) -> T:
    """Return what ``reusable`` gives, for use at once."""
    return reusable(model, build)()


def keep(model: pm.Model) -> pm.Model:
    """Promise that only the values of a private ``model``'s data will change, and return it.

    It is then compiled once even if it calls users' code.
    """
    vars(model)["_kept_builds"] = {}
    return model


def _describe(model: pm.Model) -> tuple[Hashable, list[SharedVariable]]:
    """Return a key for everything about ``model`` but the values of its data, and those data."""
    graph = _Graph()
    parts: list[Hashable] = [model.check_bounds]
    for variable in model.basic_RVs:
        value, transform = model.rvs_to_values[variable], model.rvs_to_transforms[variable]
        # A transform with settings, such as bounds, is known by what it computes.
        settings = (
            transform.backward(value, *variable.owner.inputs) if transform and vars(transform) else None
        )
        extras = (value, settings, model.rvs_to_initial_values.get(variable))
        parts.append((variable.name, _known(type(transform)), graph.add(variable), *map(graph.add, extras)))
    for group in (model.potentials, model.deterministics):
        parts.append(tuple((variable.name, graph.add(variable)) for variable in group))
    return (tuple(parts), tuple(graph.nodes)), graph.data


class _Graph:
    """Numbers the variables of a graph in a fixed order, and lists what each one is."""

    def __init__(self) -> None:
        self.numbers: dict[Variable, int] = {}
        self.nodes: list[Hashable] = []
        self.data: list[SharedVariable] = []

    def add(self, root: Any) -> Hashable:
        if not isinstance(root, Variable):
            return _digest(root)
        stack = [root]
        while stack:
            variable = stack[-1]
            inputs = variable.owner.inputs if variable.owner else []
            waiting = [each for each in inputs if each not in self.numbers]
            stack += waiting
            if not waiting and stack.pop() not in self.numbers:
                self.numbers[variable] = len(self.nodes)
                self.nodes.append(self._identify(variable, tuple(self.numbers[each] for each in inputs)))
        return self.numbers[root]

    def _identify(self, variable: Variable, inputs: tuple[int, ...]) -> Hashable:
        if variable.owner:
            _known(type(getattr(variable.owner.op, "core_op", variable.owner.op)))
            return variable.owner.op, inputs, variable.index, variable.type
        if isinstance(variable, Constant):
            return variable.type, _digest(variable.data)
        if isinstance(variable, SharedVariable) and not isinstance(variable.type, RandomType):
            self.data.append(variable)
            # A density that takes matrices is built without them if they are empty.
            shape = np.shape(variable.get_value(borrow=True))
            return "data", variable.type, len(shape) > 1 and 0 in shape
        return variable.type


def _known(cls: type) -> type:
    ours = cls.__module__.partition(".")[0] in ("pymc", "pytensor", "bayes_ppl") and cls is not FromFunctionOp
    if cls is not type(None) and not (
        ours and getattr(sys.modules[cls.__module__], cls.__name__, None) is cls
    ):
        raise _UnknownCodeError
    return cls


def _digest(value: Any) -> Hashable:
    if value is None or isinstance(value, str):
        return value
    array = np.asarray(value)
    if array.dtype == object:
        return hashlib.blake2b(cloudpickle.dumps(value)).digest()
    return array.dtype.str, array.shape, hashlib.blake2b(array.tobytes()).digest()
