"""A PyMC model's joint distribution of unknowns and data, many draws at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.gradient import NullTypeGradError
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.random.basic import CategoricalRV, DirichletRV
from pytensor.tensor.random.op import RandomVariable
from scipy import special

from bayes_ppl.backends.pymc import internals
from bayes_ppl.backends.pymc.cache import reusable
from bayes_ppl.backends.pymc.equations import latex
from bayes_ppl.backends.pymc.graph import Batched, Forward, shape_function
from bayes_ppl.core.batches import Batches
from bayes_ppl.core.distribution import Shape
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values

type Drawer = Callable[[Sequence[Array], int, np.random.Generator], Values]


class PyMCBatches(Batches):
    """``fixed`` holds each ``pm.Data`` that is not observed."""

    def __init__(self, model: pm.Model) -> None:
        self._graphs = reusable(model, _Graphs)
        self.equations = latex(model)
        observed = set(ancestors([model.rvs_to_values[v] for v in model.observed_RVs]))
        self.fixed = {
            v.name: v.get_value() if isinstance(v, SharedVariable) else v.data
            for v in model.data_vars
            if isinstance(v, SharedVariable | Constant) and v not in observed
        }

    def draw(self, size: int, rng: np.random.Generator) -> tuple[Values, Values]:
        graphs = self._graphs()
        drawn = draw_all(graphs.drawers, size, rng)
        return {name: drawn.pop(name) for name in graphs.free}, drawn

    def log_terms(self, values: Values, data: Values) -> dict[str, Array]:
        graphs, both = self._graphs(), {**values, **data}
        return dict(zip(graphs.names, graphs.terms(*(both[name] for name in graphs.names)), strict=True))

    def score(self, values: Values, data: Values) -> dict[str, Array] | None:
        graphs, both = self._graphs(), {**values, **data}
        if graphs.slopes is None:
            return None
        return dict(zip(graphs.continuous, graphs.slopes(*(both[n] for n in graphs.names)), strict=True))


class _Graphs:
    """What is built once for all models with the same graph. The observations are inputs like any other."""

    def __init__(self, model: pm.Model) -> None:
        variables = model.basic_RVs
        self.free, self.names = [v.name for v in model.free_RVs], [v.name for v in variables]
        self._points = [v.type() for v in variables]
        terms = internals.stabilised(internals.log_terms(dict(zip(variables, self._points, strict=True))))
        self._sums = [term.sum() for term in terms]
        self.terms = Batched(self._points, self._sums)
        self.continuous = [v.name for v in model.free_RVs if v.dtype.startswith("float")]
        self.drawers = drawers(variables)

    @cached_property
    def slopes(self) -> Batched | None:
        points = [self._points[self.names.index(name)] for name in self.continuous]
        try:
            slopes = pt.grad(pt.add(0.0, *self._sums), points, disconnected_inputs="ignore") if points else []
        except (NotImplementedError, NullTypeGradError):
            return None
        return Batched(self._points, slopes) if slopes else None


def drawers(variables: Sequence[Variable]) -> list[tuple[list[str], Drawer]]:
    """Return what draws each of ``variables``, in order, with the names of those that it is given."""
    found = []
    for node in toposort(variables):
        # The observed and the missing elements of a vector come from one draw.
        if together := [v for v in variables if v.owner is node]:
            near = set(ancestors(node.inputs, blockers=variables))
            parents = [v for v in variables if v in near]
            found.append(([v.name for v in parents], drawer(together, parents)))
    return found


def draw_all(
    steps: Sequence[tuple[list[str], Drawer]], size: int, rng: np.random.Generator
) -> dict[str, Array]:
    """Return ``size`` draws by each of the ``drawers``."""
    drawn: dict[str, Array] = {}
    for parents, draw in steps:
        drawn |= draw([drawn[parent] for parent in parents], size, rng)
    return drawn


def drawer(variables: Sequence[Variable], given: Sequence[Variable]) -> Drawer:
    """Return what draws ``variables`` from each draw of ``given``; any others come from their priors."""
    name, graph = variables[0].name, internals.written_out(variables[0])
    steps = internals.draws([graph], given)
    if len(variables) == 1 and all(isinstance(s.op, RandomVariable) and _broadcasts(s.op) for s in steps):
        # The parameters of plain distributions can be worked out for many draws at once.
        known, plain = [pt.scalar(), *given], [step.default_output() for step in steps]
        parameters = [Batched(known + plain[:i], s.op.dist_params(s)) for i, s in enumerate(steps)]
        shapes, value = shape_function(plain)(), Batched(known + plain, [graph])

        def at_once(columns: Sequence[Array], size: int, rng: np.random.Generator) -> Values:
            found = [np.zeros(size), *columns]
            for step, batched, shape in zip(steps, parameters, shapes, strict=True):
                batch = (size, *shape[: len(shape) - step.op.ndim_supp])
                found.append(_QUICK.get(type(step.op), step.op.rng_fn)(rng, *batched(*found), batch))
            return {name: value(*found)[0]}

        return at_once
    forward = Forward(given, variables)

    def one_by_one(columns: Sequence[Array], size: int, rng: np.random.Generator) -> Values:
        forward.seed(rng)
        rows = [forward(*(column[i] for column in columns)) for i in range(size)]
        return {
            v.name: np.stack(column) for v, column in zip(variables, zip(*rows, strict=True), strict=True)
        }

    return one_by_one


def _broadcasts(op: RandomVariable) -> bool:
    """Say whether ``op`` takes parameters for many draws. A user's ``random`` may mix them without a word."""
    library = type(op).__module__.partition(".")[0]
    return library == "pytensor" or (library == "pymc" and not op.ndim_supp and not any(op.ndims_params))


def _categorical(rng: np.random.Generator, shares: Array, size: Shape) -> Array:
    return (shares.cumsum(axis=-1)[..., :-1] <= rng.random((*size, 1))).sum(axis=-1)


def _dirichlet(rng: np.random.Generator, counts: Array, size: Shape) -> Array:
    """Normalise Gamma draws, each made in logs from one of a larger shape, as a small shape underflows."""
    shape = (*size, counts.shape[-1])
    return special.softmax(
        np.log(rng.gamma(counts + 1, size=shape)) - rng.exponential(size=shape) / counts, -1
    )


#: PyTensor draws from these in a Python loop.
_QUICK: dict[type, Callable[..., Array]] = {CategoricalRV: _categorical, DirichletRV: _dirichlet}
