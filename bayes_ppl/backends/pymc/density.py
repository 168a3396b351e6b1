"""A PyMC model as a ``LogDensity``."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.gradient import NullTypeGradError
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.traversal import ancestors, graph_inputs
from pytensor.scalar import Cast
from pytensor.scalar.math import GammaLn
from pytensor.tensor.random.type import RandomType

from bayes_ppl.backends.pymc import internals
from bayes_ppl.backends.pymc.batches import Drawer, draw_all, drawers
from bayes_ppl.backends.pymc.cache import compiled, reusable
from bayes_ppl.backends.pymc.equations import latex
from bayes_ppl.backends.pymc.graph import NUMPY, Batched, float_type, labels, shape_function
from bayes_ppl.backends.pymc.supports import Starts, is_discrete, support
from bayes_ppl.core.distribution import Shape
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Values
from bayes_ppl.core.protocols import LogDensity, Variables

#: How far each candidate for a start is moved from PyMC's own, on the unconstrained scale.
_SPREADS = np.repeat([1, 0.1, 1e-3, 1e-6, 0], [6, 3, 1, 1, 1])
#: PyTensor notes the line that made each variable, which is slow, and of no use where the line is ours.
_untraced = partial(pytensor.config.change_flags, traceback__limit=0)


class PyMCVariables(Variables):
    """The free variables of ``model``."""

    def __init__(self, model: pm.Model) -> None:
        if not model.free_RVs:
            raise InputError("the PyMC model must have a free variable; got none.")
        require_fixed_density(model)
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
        self.supports = {v.name: support(model, v, self.shapes[v.name]) for v in model.free_RVs}
        self.epsilon = _epsilon(model)
        _require_whole_counts(model)
        _require_no_point_mass(model)

    @cached_property
    def constants(self) -> Sequence[Array]:  # type: ignore[override]
        leaves = (v for v in graph_inputs(_roots(self.model)) if isinstance(v, Constant | SharedVariable))
        arrays = (v.data if isinstance(v, Constant) else v.get_value(borrow=True) for v in leaves)
        return [a for a in arrays if isinstance(a, np.ndarray) and a.size and a.dtype.kind in "iuf"]

    @property
    def vectorised(self) -> bool:  # type: ignore[override]
        return not self._joint().one_by_one

    @cached_property
    def equations(self) -> Sequence[str]:  # type: ignore[override]
        return latex(self.model)

    def log_density(self, values: Values) -> Array:
        return self._joint()(values, sizes=False)[0]

    checked_log_density = log_density

    def evaluate(self, values: Values) -> tuple[Array, Array]:
        return self._joint()(values)

    def draw_prior(self, size: int, rng: np.random.Generator) -> dict[str, Array] | None:
        return self._joint().draw_prior(size, rng)

    def start(self, rng: np.random.Generator) -> Values | None:
        points = Starts(self.model)(self.shapes, _SPREADS, rng)
        allowed = np.isfinite(self.log_density(points))
        if not allowed.any() and (points := self.draw_prior(100, rng) or {}):
            allowed = np.isfinite(self.log_density(points))
        return {name: x[allowed.argmax()] for name, x in points.items()} if allowed.any() else None

    def gradient(self, values: Values) -> dict[str, Array] | None:
        return self._joint().gradient(values)

    def gradient_by(self, values: Values, names: tuple[str, ...]) -> dict[str, Array] | None:
        return self._joint().gradient(values, names)

    def point_cost(self) -> int:
        return self._joint().batched.point_cost(list(self.shapes.values()))

    def violations(self, values: Values) -> Array:
        return self._joint().violations(*(np.asarray(values[name]) for name in self.names))[0]

    @cached_property
    def deterministics(self) -> Mapping[str, Shape]:  # type: ignore[override]
        # One that holds a draw of its own is no function of the variables.
        named = self.model.basic_RVs
        kept = [
            v
            for v in self.model.deterministics
            if not any(isinstance(x.type, RandomType) for x in ancestors([v], blockers=named))
        ]
        return dict(zip((v.name for v in kept), shape_function(kept)(), strict=True))

    @cached_property
    def _computed(self) -> Batched:
        model = self.model
        points = {v: v.type() for v in model.free_RVs}
        values = points | {v: model.rvs_to_values[v] for v in model.observed_RVs}
        outputs = internals.at_values([model[name] for name in self.deterministics], values)
        return Batched(list(points.values()), outputs)

    def compute(self, values: Values) -> dict[str, Array]:
        return dict(zip(self.deterministics, self._computed(*(values[n] for n in self.names)), strict=True))

    def pointwise(self, draws: Any) -> Any:
        from bayes_ppl.backends.pymc.pointwise import pointwise_groups

        return pointwise_groups(self.model, draws)


class LogJoint:
    """What is compiled for ``PyMCDensity``, and shared by all models with the same graph."""

    @_untraced()
    def __init__(self, model: pm.Model) -> None:
        free = model.free_RVs
        self.names = [variable.name for variable in free]
        self._free, self._observed = free, model.observed_RVs
        self._slopes: dict[tuple[str, ...], _Slopes] = {}

        points = [variable.type() for variable in free]
        values = {v: model.rvs_to_values[v] for v in model.observed_RVs} | dict(
            zip(free, points, strict=True)
        )
        # PyTensor cannot loop over an empty array of vectors, which adds nothing.
        vectors = [v for v in model.observed_RVs if getattr(v.owner.op, "ndim_supp", 0)]
        empty = {v for v in vectors if not values[v].size.eval(mode=NUMPY)}
        own = [
            pt.zeros(()) if v in empty else t
            for v, t in zip(values, internals.log_terms(values), strict=True)
        ]
        extra = [*model.potentials, *(_constraint(model, variable) for variable in free)]
        terms = internals.stabilised([*own, *internals.at_values(extra, values)])
        gammas = [
            v
            for v in ancestors(terms)
            if v.owner and isinstance(getattr(v.owner.op, "scalar_op", None), GammaLn)
        ]
        sums = [pt.switch(pt.isinf(size), 0.0, size) for size in (abs(term).sum() for term in terms)]
        sizes = sums + [pt.switch(pt.isinf(term), 0.0, abs(term)).sum() for term in gammas]
        self._points, self._terms = points, terms
        self._total = pt.add(0.0, *(term.sum() for term in terms))
        self.batched = Batched(points, [self._total, pt.add(0.0, *sizes)])
        self._alone = Batched(points, [self._total])
        indices = [term.sum() for v, term in zip(values, terms, strict=False) if v in free and is_discrete(v)]
        self._indices = Batched(points, [sum(indices)]) if indices else None

    @property
    def data_size(self) -> int:
        """The size of the model's largest array of data."""
        return self.batched.data_size

    @property
    def one_by_one(self) -> bool:
        """Whether some points have had to be taken one at a time."""
        return self.batched.one_by_one or self._alone.one_by_one

    def __call__(self, values: Values, *, sizes: bool = True) -> tuple[Array, Array]:
        """Return the log density at each point and, with ``sizes``, the total size of the terms in it."""
        arrays = [np.asarray(values[name]) for name in self.names]
        found = np.full(len(arrays[0]), -np.inf), np.zeros(len(arrays[0]))
        possible: Any = slice(None)
        if self._indices and len(arrays[0]):
            # An impossible value of a discrete variable may be an index out of range in the other terms.
            possible = self._indices(*arrays)[0] > -np.inf
        if len((arrays := [array[possible] for array in arrays])[0]):
            for whole, part in zip(found, (self.batched if sizes else self._alone)(*arrays), strict=False):
                whole[possible] = part
        return found

    def gradient(self, values: Values, names: tuple[str, ...] | None = None) -> dict[str, Array] | None:
        """Return the derivatives by ``names``, or all continuous variables; None if an operation has none."""
        names = tuple(v.name for v in self._free if not is_discrete(v)) if names is None else names
        if names not in self._slopes:
            self._slopes[names] = _Slopes(self._points, self._total, [*map(self.names.index, names)])
        if (slopes := self._slopes[names]).plain is None:
            return None
        arrays = [np.asarray(values[name]) for name in self.names]
        found = slopes.plain(*arrays)
        broken = np.any([np.isnan(x).reshape(len(x), -1).any(axis=1) for x in found], axis=0)
        if broken.any() and np.isfinite(self({n: values[n][broken] for n in self.names})[0]).any():
            for whole, part in zip(found, slopes.guarded(*(array[broken] for array in arrays)), strict=True):
                whole[broken] = part
        return dict(zip(names, found, strict=True))

    @cached_property
    def violations(self) -> Batched:
        """How many elements of the terms are impossible."""
        counts = (pt.switch(term > -np.inf, 0.0, 1.0).sum(dtype="float64") for term in self._terms)
        return Batched(self._points, [pt.add(0.0, *counts)])

    @cached_property
    def _drawers(self) -> list[tuple[list[str], Drawer]]:
        behind = set(ancestors(self._free))
        return drawers([*self._free, *(v for v in self._observed if v in behind)])

    def draw_prior(self, size: int, rng: np.random.Generator) -> dict[str, Array] | None:
        """Return draws from the model's prior, or None if PyMC cannot draw from it."""
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            try:
                drawn = draw_all(self._drawers, size, rng)
            except (NotImplementedError, ValueError, RuntimeError, ArithmeticError):
                return None
        return {name: drawn[name] for name in self.names}


class _Slopes:
    """The derivatives of ``total`` by the ``points`` at some ``positions``."""

    @_untraced()
    def __init__(self, points: list[Variable], total: Variable, positions: list[int]) -> None:
        self._points, by = points, [points[i] for i in positions]
        try:
            self._graphs = pt.grad(total, by, disconnected_inputs="ignore") if by else []
        except (NotImplementedError, NullTypeGradError):
            self._graphs = []
        self.plain = Batched(points, self._graphs) if self._graphs else None

    @cached_property
    def guarded(self) -> Batched:
        """The derivatives after PyTensor's slow rewrites, which keep out the NaN of a branch not taken."""
        return Batched(self._points, internals.rewritten(self._graphs))


def _constraint(model: pm.Model, variable: Variable) -> Variable:
    """Return 0, or ``-inf`` at a value that the variable's transform keeps a sampler from reaching.

    PyMC's densities leave that to the transform: a Dirichlet's does not check that shares sum to one.
    """
    transform, inputs = model.rvs_to_transforms[variable], variable.owner.inputs
    ruled_out = []
    if not internals.is_default(transform, variable):
        ruled_out.append(pt.isnan(transform.forward(variable, *inputs)).any())
    if transform and internals.loses_values(transform):
        back = transform.backward(transform.forward(variable, *inputs), *inputs)
        slack = 8 * _epsilon(model) ** 0.5 * abs(variable).sum()
        ruled_out.append((abs(back - variable) > slack).any())
    return pt.switch(pt.stack(ruled_out).any(), -np.inf, 0.0) if ruled_out else pt.zeros(())


def _epsilon(model: pm.Model) -> float:
    return float(np.finfo(float_type(model)).eps)


def _roots(model: pm.Model) -> list[Variable]:
    return [*model.basic_RVs, *model.potentials, *(model.rvs_to_values[v] for v in model.observed_RVs)]


def require_fixed_density(model: pm.Model) -> None:
    """Refuse a model whose log density is itself random."""
    for variable in ancestors(_roots(model)):
        if variable.owner and isinstance(variable.owner.op, internals.MINIBATCH):
            raise InputError(
                "the PyMC model must not use pm.Minibatch, as its density then changes with every batch. "
                "Observe the whole data."
            )
        if variable.owner and isinstance(variable.owner.op, internals.SIMULATED):
            raise InputError(
                f"the PyMC model must have a likelihood; got pm.Simulator for {variable.name}, whose density "
                "changes with every simulation."
            )


def _require_no_point_mass(model: pm.Model) -> None:
    """Refuse a free variable that is partly discrete: no claim can state that, and no probe can see it."""
    named = set(model.basic_RVs)
    for variable in model.free_RVs:
        own = {variable, *(set(ancestors(variable.owner.inputs, blockers=named)) - named)}
        steps = (v.owner.op for v in own if v.owner)
        if not is_discrete(variable) and any(isinstance(op, internals.POINT_MASSES) for op in steps):
            raise InputError(
                f"a free variable must be continuous or discrete; got {variable.name}, which has a point "
                "mass, as a censored or hurdle distribution does. Write it as a function of variables that "
                "have none, such as a Bernoulli times a Gamma."
            )


def _require_whole_counts(model: pm.Model) -> None:
    """Refuse fractions that PyMC would cut off. Those of a plain array are gone before the model holds it."""
    for variable in filter(is_discrete, model.observed_RVs):
        cast = model.rvs_to_values[variable].owner
        if cast and isinstance(getattr(cast.op, "scalar_op", None), Cast):
            (given,) = Batched([], cast.inputs).once()
            if (fractions := np.extract(given % 1 != 0, given)).size:
                raise InputError(
                    f"the observations of {variable.name} must be whole numbers, as PyMC cuts off any "
                    f"fraction; got {float(fractions[0])!r}. Round them, or use a continuous likelihood."
                )
