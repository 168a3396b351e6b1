"""PyMC's graphs, evaluated with NumPy on batches of points. This needs no compiler, so it starts at once."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.compile import Mode, SharedVariable
from pytensor.graph import FunctionGraph, vectorize_graph
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.graph.traversal import ancestors, graph_inputs, toposort
from pytensor.tensor.random.type import RandomType

from bayes_ppl.backends.pymc import internals
from bayes_ppl.core.distribution import Shape
from bayes_ppl.core.inputs import Array

_BLOCK = 1 << 19
#: NumPy takes fewer than 32 operands at once, and PyTensor merges a long sum or product into one step.
_MOST_OPERANDS = 30


@node_rewriter([pt.add, pt.mul, pt.and_, pt.or_])
def _split_long_steps(_: FunctionGraph, node: Apply) -> list[Variable] | None:
    if len(node.inputs) <= _MOST_OPERANDS:
        return None
    half = len(node.inputs) // 2
    total = node.op(node.op(*node.inputs[:half]), node.op(*node.inputs[half:]))
    return [total.astype(node.outputs[0].dtype)]


NUMPY = Mode(linker="py", optimizer="fast_compile").register((in2out(_split_long_steps), 99))


def shape_function(variables: Sequence[Variable]) -> Callable[[], tuple[Shape, ...]]:
    """Return a function that gives the shapes of ``variables`` under the data of the moment."""
    function = pytensor.function(
        [], [pt.as_tensor(variable.shape, dtype="int64") for variable in variables], mode=NUMPY
    )
    return lambda: tuple(tuple(shape.tolist()) for shape in function())


def float_type(model: pm.Model) -> str:
    """Return the ``floatX`` under which ``model`` was built, which need not be that of the moment."""
    return "float32" if any(variable.dtype == "float32" for variable in model.basic_RVs) else "float64"


def copied(model: pm.Model) -> pm.Model:
    """Return a deep copy. Its steps are pickled in order first, or a long loop would overflow the stack."""
    steps = list(toposort([*model.basic_RVs, *model.potentials, *model.deterministics]))
    return cloudpickle.loads(cloudpickle.dumps((steps, model)))[1]


def labels(model: pm.Model) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the dims of the model's free and deterministic variables, and the coords that label them.

    PyMC takes any names and labels. These are such as a DataTree and a netCDF file can hold.
    """
    taken = {"chain", "draw", *(variable.name for variable in model.unobserved_RVs)}
    dims, coords, renamed = {}, {}, dict[tuple[str, int], str]()
    for variable in model.unobserved_RVs:
        axes = model.named_vars_to_dims.get(variable.name)
        if not axes or not all(axes):
            continue
        # A matrix may use one dimension twice.
        keys = [(dim, axes[:axis].count(dim)) for axis, dim in enumerate(axes)]
        for dim, repeat in keys:
            if (dim, repeat) not in renamed:
                name = dim.replace("/", "_") + (f"_{repeat + 1}" if repeat else "")
                while name in taken or (name != dim and name in model.coords):
                    name += "_"
                taken.add(name)
                renamed[dim, repeat] = name
                if model.coords.get(dim) is not None:
                    coords[name] = _storable(model.coords[dim])
        dims[variable.name] = tuple(renamed[key] for key in keys)
    return dims, coords


def _storable(values: Sequence[Any]) -> Sequence[Any]:
    """Return numbers, times without a zone and text as they are, and other labels as text."""
    if pd.Index(values, tupleize_cols=False).to_numpy().dtype.kind in "biufmM":
        return values
    return tuple(", ".join(map(str, label)) if isinstance(label, tuple) else str(label) for label in values)


class Batched:
    """``outputs`` as a function of ``inputs``, over a leading axis of points, a block at a time."""

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        self._inputs, self._outputs = list(inputs), list(outputs)
        self._data = [v for v in graph_inputs(outputs) if isinstance(v, SharedVariable | Constant)]
        self._function: Callable[..., Sequence[Array]] | None = None
        self.one_by_one = False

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
        if not self.one_by_one:
            try:
                self._function = self._function or self._vectorised()
                return self._function(*arrays)
            except (NotImplementedError, ValueError, TypeError, IndexError):
                # A shape depends on the point, as in x[:k], or one point lies outside the support. Any
                # other cause raises again below.
                self._function = pytensor.function(
                    self._inputs, self._outputs, mode=NUMPY, on_unused_input="ignore"
                )
                self.one_by_one = True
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


class Forward:
    """Draws ``outputs`` given ``inputs``, one point a call. NumPy does the work, so nothing is compiled."""

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        self._inputs = inputs
        self._function = pm.compile(inputs, outputs, mode=NUMPY, random_seed=False, on_unused_input="ignore")
        shared = self._function.get_shared()
        self._generators = [v for v in ancestors(outputs) if isinstance(v.type, RandomType) and v in shared]

    def seed(self, rng: np.random.Generator) -> None:
        """Make the next draws depend on ``rng`` alone."""
        internals.reseed(self._generators, rng.integers(2**63))

    def __call__(self, *point: Array) -> list[Array]:
        return self._function(
            *(np.asarray(x, dtype=v.dtype) for x, v in zip(point, self._inputs, strict=True))
        )
