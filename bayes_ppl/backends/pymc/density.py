"""A PyMC model as a ``LogDensity``."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors
from pytensor.scalar.math import GammaLn
from pytensor.tensor.random.type import RandomType

from bayes_ppl.backends.pymc import internals
from bayes_ppl.backends.pymc.cache import compiled, reusable
from bayes_ppl.backends.pymc.graph import NUMPY, Batched, labels, shape_function
from bayes_ppl.core.distribution import Shape
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Values
from bayes_ppl.core.protocols import LogDensity, Support, Variables


class PyMCVariables(Variables):
    """The free variables of ``model``."""

    def __init__(self, model: pm.Model) -> None:
        if any(hasattr(variable.type, "dims") for variable in model.basic_RVs):
            raise InputError(
                "model must use PyMC's ordinary distributions, with dims= for labels; got some from "
                "pymc.dims."
            )
        if not model.free_RVs:
            raise InputError("the PyMC model must have a free variable; got none.")
        self.shapes = compiled(model, _free_shapes)
        self.dims, self.coords = labels(model)


def _free_shapes(model: pm.Model) -> dict[str, Shape]:
    return dict(zip((v.name for v in model.free_RVs), shape_function(model.free_RVs)(), strict=True))


class PyMCDensity(PyMCVariables, LogDensity):
    """The log density of ``model``, evaluated with NumPy."""

    def __init__(self, model: pm.Model) -> None:
        super().__init__(model)
        self.model, self._joint = model, reusable(model, LogJoint)
        self.data_size = self._joint().data_size
        self.supports = {
            v.name: Support(discrete=_is_discrete(v), multivariate=bool(getattr(v.owner.op, "ndim_supp", 0)))
            for v in model.free_RVs
        }

    @cached_property
    def equations(self) -> Sequence[str]:  # type: ignore[override]
        return internals.latex(self.model)

    def log_density(self, values: Values) -> Array:
        return self.evaluate(values)[0]

    def evaluate(self, values: Values) -> tuple[Array, Array]:
        return self._joint()(values)

    def draw_prior(self, size: int, rng: np.random.Generator) -> dict[str, Array] | None:
        return self._joint().draw_prior(size, rng)


class LogJoint:
    """What is compiled for ``PyMCDensity``, and shared by all models with the same graph."""

    def __init__(self, model: pm.Model) -> None:
        free = model.free_RVs
        self.names = [variable.name for variable in free]
        self._free = free
        self._prior: Any = None

        points = [variable.type() for variable in free]
        values = {v: model.rvs_to_values[v] for v in model.observed_RVs} | dict(
            zip(free, points, strict=True)
        )
        extra = [*model.potentials, *(_constraint(model, variable) for variable in free)]
        terms = internals.stabilised([*internals.log_terms(values), *internals.at_values(extra, values)])
        gammas = [
            v
            for v in ancestors(terms)
            if v.owner and isinstance(getattr(v.owner.op, "scalar_op", None), GammaLn)
        ]
        size = sum(pt.switch(pt.isinf(term), 0.0, abs(term)).sum() for term in [*terms, *gammas])
        self._batched = Batched(points, [sum(term.sum() for term in terms), size])
        indices = [
            term.sum() for v, term in zip(values, terms, strict=False) if v in free and _is_discrete(v)
        ]
        self._indices = Batched(points, [sum(indices)]) if indices else None

    @property
    def data_size(self) -> int:
        """The size of the model's largest array of data."""
        return self._batched.data_size

    def __call__(self, values: Values) -> tuple[Array, Array]:
        """Return the log density at each point, and the total size of the terms that were added to get it."""
        arrays = [np.asarray(values[name]) for name in self.names]
        density, size = np.full(len(arrays[0]), -np.inf), np.zeros(len(arrays[0]))
        # An impossible value of a discrete variable may be an index out of range in the other terms.
        possible = self._indices(*arrays)[0] > -np.inf if self._indices else np.ones(len(size), bool)
        if possible.any():
            density[possible], size[possible] = self._batched(*(array[possible] for array in arrays))
        return density, size

    def draw_prior(self, size: int, rng: np.random.Generator) -> dict[str, Array] | None:
        """Return draws from the model's prior, or None if PyMC cannot draw from it."""
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            self._prior = self._prior or pm.compile([], self._free, mode=NUMPY, random_seed=False)
            shared = self._prior.get_shared()
            generators = [v for v in ancestors(self._free) if v in shared and isinstance(v.type, RandomType)]
            internals.reseed(generators, rng.integers(2**32))
            try:
                draws = [self._prior() for _ in range(size)]
            except (NotImplementedError, ValueError, RuntimeError, ArithmeticError):
                return None
        return {
            name: np.stack(column) for name, column in zip(self.names, zip(*draws, strict=True), strict=True)
        }


def _constraint(model: pm.Model, variable: Variable) -> Variable:
    """Return 0, or ``-inf`` where a transform that the user chose, such as ``ordered``, rules a value out."""
    transform, default = model.rvs_to_transforms[variable], internals.default_transform(variable)
    if transform is None or (type(transform) is type(default) and not vars(transform)):
        return pt.zeros(())
    return pt.switch(pt.isnan(transform.forward(variable, *variable.owner.inputs)).any(), -np.inf, 0.0)


def _is_discrete(variable: Variable) -> bool:
    return variable.dtype.startswith(("int", "uint", "bool"))
