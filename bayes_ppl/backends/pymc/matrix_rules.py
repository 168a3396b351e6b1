"""The rules for products, factors and solutions of matrices, which importing this module registers."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import scipy.linalg
from pytensor.graph.basic import Apply
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.linalg.decomposition.cholesky import Cholesky
from pytensor.tensor.linalg.inverse import MatrixInverse
from pytensor.tensor.linalg.solvers.core import SolveBase
from pytensor.tensor.linalg.solvers.psd import CholeskySolve
from pytensor.tensor.linalg.solvers.triangular import SolveTriangular
from pytensor.tensor.linalg.summary import Det, SLogDet
from pytensor.tensor.math import Dot

from bayes_ppl.backends.pymc.rules import LONG_AXIS, Step, each_point, rule
from bayes_ppl.core.inputs import Array


@rule.register
def _dot(op: Dot, node: Apply) -> Step:
    def step(x: Array, y: Array) -> Array:
        if x.shape[-1] == 1:
            right = y.reshape(*y.shape[:-2], y.shape[-2] * y.shape[-1])
            long = x.ndim == y.ndim == 3 and len(x) >= LONG_AXIS and y.shape[1] == 1
            flat = (right.T @ x[..., 0].T).T if long else x[..., 0] @ right
            return flat.reshape(*flat.shape[:-1], *y.shape[-2:])
        if y.shape[-1] == 1:
            return step(y.swapaxes(-2, -3), x.swapaxes(-2, -3)).swapaxes(-2, -3)
        return _points_last(_points_first(x) @ _points_first(y))

    return step


def _points_first(x: Array) -> Array:
    return np.moveaxis(x, -1, 0)


def _points_last(x: Array) -> Array:
    return np.ascontiguousarray(np.moveaxis(x, 0, -1))


def _substituted(a: Array, b: Array, lower: bool, unit: bool = False) -> Array:
    """Solve triangular systems: a single matrix by LAPACK, and many by substitution, a row at a time."""
    size = a.shape[-2]
    if a.size == size**2 and a.reshape(size, size).diagonal().all() and b.size:
        rows, matrix = np.moveaxis(b, -3, 0), a.reshape(size, size)
        x = scipy.linalg.solve_triangular(
            matrix, rows.reshape(size, -1), lower=lower, unit_diagonal=unit, check_finite=False
        )
        return np.moveaxis(x.reshape(rows.shape), 0, -3)
    x = np.zeros(np.broadcast_shapes(a[..., :1, :].shape, b.shape), np.result_type(a, b, np.float32))
    for i in range(size) if lower else reversed(range(size)):
        done = slice(i) if lower else slice(i + 1, None)
        rest = b[..., i, :, :] - np.einsum("...jp,...jnp->...np", a[..., i, done, :], x[..., done, :, :])
        x[..., i, :, :] = rest if unit else rest / a[..., i, i, None, :]
    return x


@rule.register
def _solve(op: SolveBase, node: Apply) -> Step:
    def matrices(a: Array, b: Array) -> Array:
        if isinstance(op, SolveTriangular):
            return _substituted(a, b, op.lower, op.unit_diagonal)
        if isinstance(op, CholeskySolve):
            factor = a if op.lower else a.swapaxes(-2, -3)
        elif op.assume_a == "pos":
            factor = _points_last(np.linalg.cholesky(_points_first(a if op.lower else a.swapaxes(-2, -3))))
        elif op.assume_a == "gen":
            return _points_last(np.linalg.solve(_points_first(a), _points_first(b)))
        else:
            raise np.linalg.LinAlgError
        return _substituted(factor.swapaxes(-2, -3), _substituted(factor, b, True), False)

    if op.b_ndim == 1:
        return _or_each_point(node, lambda a, b: matrices(a, b[..., None, :])[..., 0, :])
    return _or_each_point(node, matrices)


@rule.register(Cholesky)
@rule.register(MatrixInverse)
@rule.register(Det)
def _of_matrix(op: Any, node: Apply) -> Step:
    function: Step = np.linalg.det if isinstance(op, Det) else np.linalg.inv
    if isinstance(op, Cholesky):
        function = partial(np.linalg.cholesky, upper=not op.lower)
    return _or_each_point(node, lambda x: _points_last(function(_points_first(x))))


@rule.register
def _log_determinant(op: SLogDet, node: Apply) -> Step:
    return lambda x: list(map(_points_last, np.linalg.slogdet(_points_first(x))))


def _or_each_point(node: Apply, function: Step) -> Step:
    """NumPy refuses a whole stack for one bad matrix, where PyTensor gives NaN for that one."""

    def step(*inputs: Array) -> Array:
        try:
            return function(*inputs)
        except np.linalg.LinAlgError:
            return each_point(node, *inputs)

    return step


@rule.register
def _stacked(op: Blockwise, node: Apply) -> Step:
    broadcasts = rule.dispatch(type(op.core_op)) in (_dot, _solve, _of_matrix, _log_determinant)
    return rule(op.core_op, node) if broadcasts else partial(each_point, node)
