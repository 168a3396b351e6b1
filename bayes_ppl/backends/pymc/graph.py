"""PyMC's graphs, evaluated with NumPy on batches of points. This needs no compiler, so it starts at once."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.compile import Mode, SharedVariable
from pytensor.conditional.op import IfElse
from pytensor.graph import FunctionGraph
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.graph.traversal import ancestors, graph_inputs, toposort
from pytensor.tensor.math import Dot
from pytensor.tensor.random.type import RandomType

from bayes_ppl.backends.pymc import internals
from bayes_ppl.backends.pymc.program import Program
from bayes_ppl.backends.pymc.rules import LONG_AXIS
from bayes_ppl.core.distribution import Shape
from bayes_ppl.core.inputs import Array

#: The most elements in an array of one block of points: few enough for the processor's cache, or, in a scan,
#: enough for each of its steps to be worth a call.
_BLOCK, _SCAN_BLOCK = 1 << 18, 1 << 20
#: With room for fewer points than this, NumPy's inner loop is too short, and one at a time is quicker.
_FEWEST_POINTS = 12
#: NumPy copies rows that are shorter than its buffer into it, which only pays for the very short.
_BUFFER = LONG_AXIS
#: A matrix product takes so many elements in the time that the rest of a density takes for one.
_PRODUCT = 32
_FAILURES = (NotImplementedError, ValueError, TypeError, IndexError)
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
    unknown = [variable for variable in variables if None in variable.type.shape]
    lengths = Batched([], [pt.as_tensor(variable.shape, dtype="int64") for variable in unknown])

    def shapes() -> tuple[Shape, ...]:
        found = dict(zip(unknown, lengths.once(), strict=True))
        return tuple(tuple(found[v].tolist()) if v in found else v.type.shape for v in variables)

    return shapes


def float_type(model: pm.Model) -> str:
    """Return the ``floatX`` under which ``model`` was built, which need not be that of the moment."""
    return "float32" if any(variable.dtype == "float32" for variable in model.basic_RVs) else "float64"


def copied(model: pm.Model) -> pm.Model:
    """Return a deep copy. Its steps are pickled in order first, or a long loop would overflow the stack."""
    steps = list(toposort([*model.basic_RVs, *model.potentials, *model.deterministics]))
    return cloudpickle.loads(cloudpickle.dumps((steps, model)))[1]


def labels(model: pm.Model, *, observed: bool = False) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the dims of the model's free and deterministic variables, and the coords that label them.

    PyMC takes any names and labels. These are such as a DataTree and a netCDF file can hold. With
    ``observed``, the data have theirs too.
    """
    variables = [*model.unobserved_RVs, *(model.observed_RVs if observed else ())]
    taken = {"chain", "draw", *(variable.name for variable in variables)}
    dims, coords, renamed = {}, {}, dict[tuple[str, int], str]()
    for variable in variables:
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


def _laid_out(x: Array) -> Array:
    return x.copy("F" if x.ndim == 2 and len(x) >= LONG_AXIS else "C")


class Batched:
    """``outputs`` as a function of ``inputs``, over a leading axis of points, a block at a time."""

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        self._inputs, self._outputs = list(inputs), list(outputs)
        leaves = list(graph_inputs(outputs, blockers=inputs))
        self._shared = [v for v in leaves if isinstance(v, SharedVariable)]
        self._constant_size = max([1, *(np.size(v.data) for v in leaves if isinstance(v, Constant))])
        self._widths: dict[tuple[int, ...], int] = {}
        self.one_by_one = False

    @cached_property
    def _program(self) -> Program:
        return Program(*internals.without_draws(self._inputs, self._outputs))

    @cached_property
    def _lazy(self) -> Callable[..., list[Array]] | None:
        """For a graph with ``ifelse``, what skips the branch not taken, as that one may fail."""
        if not any(isinstance(node.op, IfElse) for node in toposort(self._outputs, blockers=self._inputs)):
            return None
        return pytensor.function(self._inputs, self._outputs, mode="FAST_COMPILE", on_unused_input="ignore")

    @property
    def data_size(self) -> int:
        """The size of the largest array of data, which the cost of one point follows."""
        return max([self._constant_size, *(np.size(v.get_value(borrow=True)) for v in self._shared)])

    def once(self) -> list[Array]:
        """Return the outputs of a graph that has no inputs."""
        with np.errstate(all="ignore"):
            return [x[..., 0] for x in self._program()]

    def __call__(self, *arrays: Array) -> list[Array]:
        size = len(arrays[0])
        columns = [np.asarray(a, dtype=v.dtype) for a, v in zip(arrays, self._inputs, strict=True)]
        columns = [a.transpose(*range(1, a.ndim), 0) for a in columns]
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            np.setbufsize(_BUFFER)
            rows = self._block_size(columns) if size > 1 else 1
            blocks = [
                self._block([_laid_out(a[..., i : i + rows]) for a in columns]) for i in range(0, size, rows)
            ]
        return [np.ascontiguousarray(np.concatenate(parts)) for parts in zip(*blocks, strict=True)]

    def point_cost(self, shapes: Sequence[Shape]) -> int:
        """Return the work of one point, which is under ``data_size`` if that is a design matrix's."""
        if not any(isinstance(getattr(n.op, "core_op", n.op), Dot) for n in toposort(self._outputs)):
            return self.data_size
        columns = [np.ones((*shape, 1), v.dtype) for shape, v in zip(shapes, self._inputs, strict=True)]
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            return min(self.data_size, self._width(columns) + self.data_size // _PRODUCT)

    def _width(self, columns: list[Array]) -> int:
        """Return the size, a point, of the largest array that is worked out."""
        sizes = [1, *(a[..., 0].size for a in columns)]
        if (key := (self.data_size, *sizes)) not in self._widths:
            # Having freed one large array, glibc keeps the memory of smaller ones instead of mapping it anew.
            np.empty(3 * _SCAN_BLOCK)
            try:
                self._program(*(a[..., [0, 0]] for a in columns), sizes=sizes)
            except _FAILURES:
                sizes.append(self.data_size)
            self._widths[key] = max(sizes)
        return self._widths[key]

    def _block_size(self, columns: list[Array]) -> int:
        width = self._width(columns)
        rows = (_SCAN_BLOCK if self._program.loops else _BLOCK) // width
        return rows if rows >= _FEWEST_POINTS else 1

    def _block(self, columns: list[Array]) -> Sequence[Array]:
        size = columns[0].shape[-1]
        try:
            found = [x.transpose(-1, *range(x.ndim - 1)) for x in self._program(*columns)]
            return [x if len(x) == size else x.repeat(size, axis=0) for x in found]
        except _FAILURES as error:
            if size == 1:
                with suppress(*_FAILURES):
                    if self._lazy:
                        return [x[None] for x in self._lazy(*(a[..., 0] for a in columns))]
                if not isinstance(error, IndexError | np.linalg.LinAlgError):
                    raise
                # An index or a matrix from outside the support.
                return [np.full((1, *(n or 1 for n in v.type.shape)), np.nan) for v in self._outputs]
        # A shape depends on the point, as in x[:k], or one point lies outside the support.
        self.one_by_one = True
        points = [self._block([a[..., i : i + 1] for a in columns]) for i in range(size)]
        return [np.concatenate(np.broadcast_arrays(*parts)) for parts in zip(*points, strict=True)]


class Forward:
    """Draws ``outputs`` given ``inputs``, one point a call. NumPy does the work, so nothing is compiled."""

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        self._inputs = inputs
        self._function = pm.compile(inputs, outputs, mode=NUMPY, random_seed=False, on_unused_input="ignore")
        # PyTensor locks some constants after taking views of them, and SciPy cannot broadcast such a view.
        for variable in graph_inputs(self._function.maker.fgraph.outputs):
            view = getattr(variable, "data", None)
            if isinstance(view, np.ndarray) and isinstance(view.base, np.ndarray):
                view.flags.writeable &= view.base.flags.writeable
        shared = self._function.get_shared()
        self._generators = [v for v in ancestors(outputs) if isinstance(v.type, RandomType) and v in shared]

    def seed(self, rng: np.random.Generator) -> None:
        """Make the next draws depend on ``rng`` alone."""
        internals.reseed(self._generators, rng.integers(2**63))

    def __call__(self, *point: Array) -> list[Array]:
        return self._function(
            *(np.asarray(x, dtype=v.dtype) for x, v in zip(point, self._inputs, strict=True))
        )
