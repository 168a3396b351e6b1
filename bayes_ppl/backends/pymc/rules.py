"""PyTensor's operations in NumPy, on arrays that end with an axis of points.

That axis has length 1 where a value is the same at every point. Coming last, it leaves every other axis
its number, and keeps NumPy's inner loop long when a variable has only two or three elements. A long vector
is instead laid out point by point. The layout changes only the speed.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce, singledispatch
from typing import Any

import numpy as np
import pytensor.scalar as ps
import scipy.sparse
import scipy.special
from pytensor.compile.ops import TypeCastingOp
from pytensor.conditional.op import IfElse
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import Op
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import basic, extra_ops, subtensor
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.type import DenseTensorType

from bayes_ppl.core.inputs import Array

#: Takes a node's inputs, and returns its output, or a list if it has several.
type Step = Callable[..., Any]

_ELEMENTWISE: dict[type, Step] = {
    ps.Cast: lambda x: x,
    ps.Identity: lambda x: x,
    ps.Second: lambda x, y: np.broadcast_to(y, (*np.broadcast_shapes(x.shape, y.shape)[:-1], y.shape[-1])),
    ps.Clip: lambda x, low, high: np.where(x < low, low, np.where(x > high, high, x)),
    ps.Pow: lambda x, y: x**y if y.size != 1 or y.item() not in (1, 2) else x if y.item() == 1 else x * x,
    ps.Sigmoid: lambda x: 1 / (1 + np.exp(-x)),
    ps.Softplus: lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
    ps.Log1mexp: lambda x: np.where(x < -math.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
    ps.TriGamma: lambda x: scipy.special.polygamma(1, x),
}
#: NumPy sums pairwise only along the last axis. A longer sum than this is made in two stages instead.
_LONG_SUM = 64
#: The slices along an axis this short, such as a mixture's components, are quicker to combine in turn.
_SHORT_AXIS = 4
#: A first axis this long, such as the rows of data, makes a quicker inner loop than the points do.
LONG_AXIS = 256


def is_array(variable: Variable) -> bool:
    """Say whether values of ``variable`` have an axis of points. Generators and sparse matrices do not."""
    return isinstance(variable.type, DenseTensorType | ps.ScalarType)


def shared(x: Array) -> Array:
    """Return the value that all the points have, as they must for a shape or the end of a slice."""
    if x.shape[-1] > 1 and (x != x[..., :1]).any():
        raise ValueError("a shape differs between points")
    return x[..., 0]


def alike(arrays: Sequence[Array]) -> list[Array]:
    """Return ``arrays`` with the same number of points."""
    points = max(x.shape[-1] for x in arrays)
    return [x if x.shape[-1] == points else np.broadcast_to(x, (*x.shape[:-1], points)) for x in arrays]


def each_point(node: Apply, *inputs: Any) -> Any:
    """Call an operation's own Python, once for each point."""
    given = list(zip(inputs, map(is_array, node.inputs), strict=True))
    rows = []
    for i in range(max((x.shape[-1] for x, array in given if array), default=1)):
        cells: list[list[Any]] = [[None] for _ in node.outputs]
        node.op.perform(node, [x[..., i % x.shape[-1]] if array else x for x, array in given], cells)
        rows.append([cell[0] for cell in cells])
    if len(rows) > 1 and not all(map(is_array, node.outputs)):
        raise NotImplementedError(f"{node.op} takes one point at a time")
    columns = zip(node.outputs, zip(*rows, strict=True), strict=True)
    outputs = [np.stack(column, axis=-1) if is_array(v) else column[0] for v, column in columns]
    return outputs if len(outputs) > 1 else outputs[0]


@singledispatch
def rule(op: Op, node: Apply) -> Step:
    """Return the function that does the work of ``node``."""
    return partial(each_point, node)


@rule.register(Elemwise)
@rule.register(ps.ScalarOp)
def _elementwise(op: Any, node: Apply) -> Step:
    scalar, dtype = getattr(op, "scalar_op", op), np.dtype(node.outputs[0].dtype)
    if type(scalar) in _ELEMENTWISE:
        function = _ELEMENTWISE[type(scalar)]
    elif isinstance(scalar, ps.Switch):
        function = _switch(node)
    elif getattr(scalar, "nfunc_spec", None):
        name, count, _ = scalar.nfunc_spec
        function = getattr(scipy.special if "." in name else np, name.rpartition(".")[2])
        if isinstance(function, np.ufunc) and _may_be_long(node.outputs[0]):
            function = partial(_by_columns, function)
        if len(node.inputs) != count:
            function = partial(_fold, function)
    else:
        return partial(each_point, node)
    # NumPy would take the logarithm of a small integer in 16 bits, and overflow in the square of a large one.
    narrow = any(v.dtype != dtype for v in node.inputs) and all(
        np.can_cast(v.dtype, dtype) for v in node.inputs
    )
    widen = narrow and not isinstance(scalar, ps.Switch | ps.Second)

    def step(*inputs: Array) -> Array:
        found = function(*[x.astype(dtype, copy=False) for x in inputs]) if widen else function(*inputs)
        return found if found.dtype == dtype else found.astype(dtype)

    return step


def _may_be_long(variable: Variable) -> bool:
    rows, *rest = getattr(variable.type, "shape", None) or [1]
    return (rows or LONG_AXIS) >= LONG_AXIS and math.prod(n or LONG_AXIS for n in rest) <= _SHORT_AXIS


def _by_columns(function: np.ufunc, *inputs: Array) -> Array:
    return function(*inputs, order="F" if max(map(len, inputs)) >= LONG_AXIS else "K")


def _fold(function: Step, *inputs: Array) -> Array:
    return reduce(function, inputs)


def _switch(node: Apply) -> Step:
    """Most switches are checks that every point passes, which need no copy."""
    pattern = [getattr(v.type, "broadcastable", ()) for v in (*node.inputs[1:], *node.outputs)]

    def step(condition: Array, yes: Array, no: Array) -> Array:
        count = np.count_nonzero(condition)
        if count == condition.size and pattern[0] == pattern[2]:
            return yes
        return no if not count and pattern[1] == pattern[2] else np.where(condition, yes, no)

    return step


@rule.register
def _reduce(op: CAReduce, node: Apply) -> Step:
    axes = tuple(range(node.inputs[0].ndim) if op.axis is None else op.axis)
    dtype = node.outputs[0].dtype
    wide, adds = op.acc_dtype or dtype, isinstance(op.scalar_op, ps.Add)
    first = {"initial": op.initial_value(dtype)} if getattr(op, "initial", False) else {}

    ufunc = op.ufunc

    def step(x: Array) -> Array:
        if len(axes) == 1 and 1 < x.shape[axes[0]] <= _SHORT_AXIS and x.dtype == wide == dtype:
            return reduce(ufunc, x.transpose(*axes, *(i for i in range(x.ndim) if i not in axes)))
        if (
            adds
            and x.shape[-1] > 1
            and not x.flags.f_contiguous
            and len(axes) == x.ndim - 1
            and x.size > _LONG_SUM * x.shape[-1]
        ):
            x = x.reshape(-1, x.shape[-1])
            side = math.isqrt(len(x))
            parts = x[: side**2].reshape(side, side, -1).sum(axis=0, dtype=wide)
            return (parts.sum(axis=0) + x[side**2 :].sum(axis=0, dtype=wide)).astype(dtype, copy=False)
        return ufunc.reduce(x.astype(wide, copy=False), axes, wide, **first).astype(dtype, copy=False)

    return step


@rule.register
def _shuffle(op: DimShuffle, node: Apply) -> Step:
    order = (*op.shuffle, *op.drop, node.inputs[0].ndim)
    index = (*(None if axis == "x" else slice(None) for axis in op.new_order), *[0] * len(op.drop))
    return lambda x: x.transpose(order)[index]


@rule.register(TypeCastingOp)
@rule.register(SpecifyShape)
@rule.register(basic.ScalarFromTensor)
@rule.register(basic.TensorFromScalar)
def _same(op: Op, node: Apply) -> Step:
    return lambda x, *_: x


@rule.register
def _check(op: CheckAndRaise, node: Apply) -> Step:
    def step(x: Array, *conditions: Array) -> Array:
        if not all(condition.all() for condition in conditions):
            raise op.exc_type(op.msg)
        return x

    return step


@rule.register
def _if_else(op: IfElse, node: Apply) -> Step:
    def step(condition: Array, *branches: Array) -> Any:
        pairs = zip(branches[: len(node.outputs)], branches[len(node.outputs) :], strict=True)
        if condition.all() or not condition.any():
            outputs = [yes if condition[0] else no for yes, no in pairs]
        else:
            outputs = [np.where(condition, *np.stack(alike(pair))) for pair in pairs]
        return outputs if len(outputs) > 1 else outputs[0]

    return step


@rule.register
def _shape(op: Shape, node: Apply) -> Step:
    return lambda x: np.array(x.shape[:-1] if is_array(node.inputs[0]) else x.shape, np.int64)[:, None]


@rule.register
def _length(op: Shape_i, node: Apply) -> Step:
    return lambda x: np.array([x.shape[op.i]])


@rule.register
def _reshape(op: Reshape, node: Apply) -> Step:
    return lambda x, lengths: x.reshape(*shared(lengths), x.shape[-1])


@rule.register
def _alloc(op: basic.Alloc, node: Apply) -> Step:
    return lambda x, *lengths: np.broadcast_to(x, (*(int(shared(n)) for n in lengths), x.shape[-1]))


@rule.register
def _vector(op: basic.MakeVector, node: Apply) -> Step:
    return lambda *parts: np.array(alike(parts), op.dtype) if parts else np.empty((0, 1), op.dtype)


@rule.register
def _join(op: basic.Join, node: Apply) -> Step:
    return lambda *parts: np.concatenate(alike(parts), axis=op.axis, dtype=node.outputs[0].dtype)


@rule.register
def _split(op: basic.Split, node: Apply) -> Step:
    return lambda x, sizes: np.split(x, np.cumsum(shared(sizes))[:-1], op.axis) if op.len_splits > 1 else x


@rule.register
def _diagonal(op: basic.ExtractDiag, node: Apply) -> Step:
    return lambda x: x.diagonal(op.offset, op.axis1, op.axis2).swapaxes(-1, -2)


@rule.register
def _cumulative(op: extra_ops.CumOp, node: Apply) -> Step:
    return partial(np.cumsum if op.mode == "add" else np.cumprod, axis=op.axis)


def _index(op: Any, given: Sequence[Array]) -> tuple[Any, ...]:
    def entry(at: int | slice) -> Any:
        if isinstance(at, slice):
            return slice(*(i if i is None else int(shared(given[i])) for i in (at.start, at.stop, at.step)))
        return shared(given[at]) if given[at].dtype == bool else given[at]

    return tuple(map(entry, op.idx_list))


def _taken(x: Array, index: tuple[Any, ...]) -> Array:
    """Return ``x[index]``, where an array of integers in the index has its own axis of points."""
    own = [not isinstance(i, slice) and i.dtype != bool for i in index]
    if all(i.shape[-1] == 1 for i, has in zip(index, own, strict=True) if has):
        index = tuple(
            (i[..., 0] if i.ndim > 1 else i[0]) if has else i for i, has in zip(index, own, strict=True)
        )
        # As in effects[group], for which take is several times quicker.
        return x.take(index[0], axis=0) if own == [True] and index[0].ndim else x[index]
    axes = [axis for axis, i in enumerate(index) if not isinstance(i, slice)]
    if len(axes) > sum(own):
        raise NotImplementedError("a mask beside an index that differs between points")
    x = x[tuple(slice(None) if has else i for i, has in zip(index, own, strict=True))]
    front = np.moveaxis(x, [*axes, -1], range(len(axes) + 1))
    found = front[*(index[axis] for axis in axes), np.arange(x.shape[-1])]
    count = max(index[axis].ndim for axis in axes) - 1
    start = axes[0] if axes[-1] - axes[0] < len(axes) else 0
    return np.moveaxis(found, range(count + 1), [*range(start, start + count), -1])


@rule.register(subtensor.Subtensor)
@rule.register(subtensor.AdvancedSubtensor)
def _take(op: Op, node: Apply) -> Step:
    return lambda x, *given: _taken(x, _index(op, given))


@rule.register(subtensor.IncSubtensor)
@rule.register(subtensor.AdvancedIncSubtensor)
def _put(op: Any, node: Apply) -> Step:
    def step(x: Array, y: Array, *given: Array) -> Array:
        x, index = alike([x, y, *given])[0].copy(), _index(op, given)
        if isinstance(op, subtensor.IncSubtensor) and all(i.shape[-1] == 1 for i in given):
            view = _taken(x, index)
            view[...] = y if op.set_instead_of_inc else view + y
            return x
        adds = not (op.set_instead_of_inc or getattr(op, "ignore_duplicates", False))
        if adds and x.size and x.dtype.kind == "f" and all(i.shape[-1] == 1 for i in given):
            places = _taken(np.arange(x[..., 0].size).reshape(*x.shape[:-1], 1), index)
            rows = np.broadcast_to(y, (*places.shape[:-1], x.shape[-1])).reshape(places.size, x.shape[-1])
            columns = np.ones(places.size, x.dtype), places.ravel(), np.arange(places.size + 1)
            x += (scipy.sparse.csc_array(columns, (x[..., 0].size, places.size)) @ rows).reshape(x.shape)
            return x
        places, flat = _taken(np.arange(x.size).reshape(x.shape), index), x.reshape(-1)
        if not adds:
            flat[places] = y if op.set_instead_of_inc else flat[places] + y
        else:
            np.add.at(flat, places.ravel(), np.broadcast_to(y, places.shape).ravel())
        return x

    return step
