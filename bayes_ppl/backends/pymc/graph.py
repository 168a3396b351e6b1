"""PyMC's graphs, evaluated with NumPy on batches of points. This needs no compiler, so it starts at once."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.transforms import _default_transform
from pymc.logprob.utils import local_check_parameter_to_ninf_switch, replace_rvs_by_values
from pymc.pytensorf import reseed_rngs
from pytensor.compile import Mode, SharedVariable
from pytensor.graph import FunctionGraph, rewrite_graph, vectorize_graph
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.traversal import ancestors, graph_inputs
from pytensor.scalar.math import GammaLn
from pytensor.tensor.random.type import RandomType

from bayes_ppl.core.distribution import Shape
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Values

NUMPY = Mode(linker="py", optimizer="fast_compile")
_BLOCK = 1 << 19


def shape_function(variables: Sequence[Variable]) -> Callable[[], tuple[Shape, ...]]:
    """Return a function that gives the shapes of ``variables`` under the data of the moment."""
    function = pytensor.function(
        [], [pt.as_tensor(variable.shape, dtype="int64") for variable in variables], mode=NUMPY
    )
    return lambda: tuple(tuple(shape.tolist()) for shape in function())


class Batched:
    """``outputs`` as a function of ``inputs``, over a leading axis of points, a block at a time."""

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        self._inputs, self._outputs = list(inputs), list(outputs)
        self._data = [v for v in graph_inputs(outputs) if isinstance(v, SharedVariable | Constant)]
        self._function: Callable[..., Sequence[Array]] | None = None
        self._one_by_one = False

    @property
    def data_size(self) -> int:
        """The size of the largest array of data, which the cost of one point follows."""
        data = (v.data if isinstance(v, Constant) else v.get_value(borrow=True) for v in self._data)
        return max([1, *map(np.size, data)])

    def __call__(self, *arrays: Array) -> list[Array]:
        arrays = tuple(np.asarray(a, dtype=v.dtype) for a, v in zip(arrays, self._inputs, strict=True))
        rows = max(1, _BLOCK // max(self.data_size, *(array[0].size for array in arrays)))
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            blocks = [self._block([a[i : i + rows] for a in arrays]) for i in range(0, len(arrays[0]), rows)]
        return [np.concatenate(parts) for parts in zip(*blocks, strict=True)]

    def _block(self, arrays: list[Array]) -> Sequence[Array]:
        if not self._one_by_one:
            try:
                self._function = self._function or self._vectorised()
                return self._function(*arrays)
            except Exception:
                # A graph in which a shape depends on the point, as x[:k] does, cannot be vectorised.
                self._function = pytensor.function(
                    self._inputs, self._outputs, mode=NUMPY, on_unused_input="ignore"
                )
                self._one_by_one = True
        return [np.stack(column) for column in zip(*map(self._point, *arrays), strict=True)]

    def _point(self, *point: Array) -> Sequence[Array]:
        assert self._function
        try:
            return self._function(*map(np.asarray, point))
        except (IndexError, np.linalg.LinAlgError):
            # An index or a matrix from outside the support.
            return [np.array(np.nan) for _ in self._outputs]

    def _vectorised(self) -> Callable[..., Sequence[Array]]:
        batches = [pt.tensor(dtype=v.dtype, shape=(None, *v.type.shape)) for v in self._inputs]
        outputs = vectorize_graph(self._outputs, dict(zip(self._inputs, batches, strict=True)))
        outputs = [
            new if new.ndim > old.ndim else pt.broadcast_to(new, (batches[0].shape[0], *new.shape))
            for new, old in zip(outputs, self._outputs, strict=True)
        ]
        return pytensor.function(batches, outputs, mode=NUMPY, on_unused_input="ignore")


class LogJoint:
    """PyMC's ``log p(data, x)``, with ``x`` on its natural scale and so with no Jacobian."""

    def __init__(self, model: pm.Model) -> None:
        free = model.free_RVs
        if not free:
            raise InputError("the PyMC model must have a free variable; got none.")
        self.names = [variable.name for variable in free]
        self.discrete = {
            variable.name for variable in free if variable.dtype.startswith(("int", "uint", "bool"))
        }
        self.multivariate = {variable.name for variable in free if getattr(variable.owner.op, "ndim_supp", 0)}
        self._shapes = shape_function(free)
        self._free = free
        self._prior: Any = None

        points = [variable.type() for variable in free]
        values = {v: model.rvs_to_values[v] for v in model.observed_RVs} | dict(
            zip(free, points, strict=True)
        )
        natural = dict.fromkeys(values)
        terms = pm.logprob.basic.transformed_conditional_logp(
            list(values), rvs_to_values=values, rvs_to_transforms=natural
        )
        extra = [*model.potentials, *(_constraint(model, variable) for variable in free)]
        terms += replace_rvs_by_values(extra, rvs_to_values=values)

        graph = FunctionGraph(outputs=terms, copy_inputs=False, copy_orphans=False)
        in2out(local_check_parameter_to_ninf_switch).rewrite(graph)
        terms = rewrite_graph(list(graph.outputs), include=("canonicalize", "stabilize"))
        gammas = [
            v
            for v in ancestors(terms)
            if v.owner and isinstance(getattr(v.owner.op, "scalar_op", None), GammaLn)
        ]
        size = sum(pt.switch(pt.isinf(term), 0.0, abs(term)).sum() for term in [*terms, *gammas])
        self._batched = Batched(points, [sum(term.sum() for term in terms), size])
        indices = [term.sum() for v, term in zip(values, terms, strict=False) if v.name in self.discrete]
        self._indices = Batched(points, [sum(indices)]) if indices else None

    @property
    def shapes(self) -> dict[str, Shape]:
        """The shape of each free variable."""
        return dict(zip(self.names, self._shapes(), strict=True))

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
            reseed_rngs(generators, int(rng.integers(2**32)))
            try:
                draws = [self._prior() for _ in range(size)]
            except (NotImplementedError, ValueError, RuntimeError, ArithmeticError):
                return None
        return {
            name: np.stack(column) for name, column in zip(self.names, zip(*draws, strict=True), strict=True)
        }


def _constraint(model: pm.Model, variable: Variable) -> Variable:
    """Return 0, or ``-inf`` where a transform that the user chose, such as ``ordered``, rules a value out."""
    transform, default = model.rvs_to_transforms[variable], _default_transform(variable.owner.op, variable)
    if transform is None or (type(transform) is type(default) and not vars(transform)):
        return pt.zeros(())
    return pt.switch(pt.isnan(transform.forward(variable, *variable.owner.inputs)).any(), -np.inf, 0.0)
