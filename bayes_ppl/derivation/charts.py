"""Maps from free real coordinates onto a variable's support, with their Jacobians."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from bayes_ppl.core.distribution import Shape
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.protocols import Support
from bayes_ppl.derivation.errors import DeriveError
from bayes_ppl.numerics.sparse_cholesky import cholesky

#: Within these limits on a number and on a logarithm, squares neither overflow nor underflow.
LARGEST, LARGEST_LOG = 1e130, 300.0


@dataclass(frozen=True, eq=False)
class Interval:
    """The identity, a shifted exponential or a logistic curve, by which of its ends are finite."""

    lower: Any
    upper: Any

    @cached_property
    def _ends(self) -> tuple[Array, Array]:
        return np.isfinite(self.lower), np.isfinite(self.upper)

    @cached_property
    def bounded(self) -> Array:
        """Which elements have a finite end."""
        return self._ends[0] | self._ends[1]

    @cached_property
    def _cases(self) -> list[tuple[int, Array]]:
        low, high = self._ends
        every = enumerate([~low & ~high, low & ~high, ~low & high, low & high])
        return [(case, where) for case, where in every if where.any()] or [(0, low)]

    def _by_ends(self, *lazy: Callable[[], Any]) -> Array:
        """Return the case of no finite end, the lower, the upper or both, computing only those needed."""
        result = lazy[self._cases[0][0]]()
        for case, where in self._cases[1:]:
            result = np.where(where, lazy[case](), result)
        return result

    def __getitem__(self, index: Any) -> Interval:
        return Interval(self.lower[index], self.upper[index])

    def value(self, u: Array) -> Array:
        """Return the point of the interval at the coordinate ``u``."""
        low, high = self.lower, self.upper

        def between() -> Array:
            odds = np.exp(-np.abs(u))
            return np.where(u < 0, low, high) - np.copysign((high - low) * (odds / (1 + odds)), u + 0.0)

        return self._by_ends(lambda: u, lambda: low + np.exp(u), lambda: high - np.exp(-u), between)

    def free(self, x: Array) -> Array:
        """Return the coordinate of ``x``."""
        low, high = self.lower, self.upper
        return self._by_ends(
            lambda: x,
            lambda: np.log(x - low),
            lambda: -np.log(high - x),
            lambda: np.log(x - low) - np.log(high - x),
        )

    def log_slope(self, u: Array) -> Array:
        """Return the log of the derivative of ``value``."""
        return self._by_ends(
            lambda: np.zeros_like(u),
            lambda: u,
            lambda: -u,
            lambda: np.log(self.upper - self.lower) - np.abs(u) - 2 * np.log1p(np.exp(-np.abs(u))),
        )

    def log_slope_derivative(self, u: Array) -> Array:
        """Return the derivative of ``log_slope``."""
        return self._by_ends(lambda: 0.0, lambda: 1.0, lambda: -1.0, lambda: -np.tanh(u / 2))

    def snapped(self, u: Array) -> Array:
        """Return the coordinate of the nearest point that floating point holds; NaN where there is none."""
        return self.reached(self.value(u))

    def reached(self, x: Array) -> Array:
        """Return the coordinate of ``x``; NaN beyond the limits."""
        u = self.free(x)
        return np.where(np.abs(u) < np.where(self.bounded, LARGEST_LOG, LARGEST), u, np.nan)


class Tied(ABC):
    """A variable whose elements are tied, so that it is charted whole, by ``size`` free coordinates."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        #: How many vectors or matrices it holds, and the coordinates of each.
        self.units, self.width = self._layout(shape)
        self.size = self.units * self.width

    def _layout(self, shape: Shape) -> tuple[int, int]:
        return math.prod(shape[:-1]), shape[-1] - 1

    @abstractmethod
    def value(self, u: Array) -> tuple[Array, Array]:
        """Return the vector or matrix, and the log Jacobian, at coordinates along the last axis."""

    @abstractmethod
    def free(self, x: Array) -> Array:
        """Return the coordinates of each vector or matrix."""


class Simplex(Tied):
    """Shares, by the log of each over the last."""

    def log_shares(self, u: Array) -> Array:
        """Return the log of every share."""
        return special.log_softmax(np.concatenate([u, np.zeros((*u.shape[:-1], 1))], axis=-1), axis=-1)

    def value(self, u: Array) -> tuple[Array, Array]:
        logs = self.log_shares(u)
        return np.exp(logs), np.where(logs.min(axis=-1) > -LARGEST_LOG, logs.sum(axis=-1), np.nan)

    def free(self, x: Array) -> Array:
        return np.log(x[..., :-1] / x[..., -1:])


class ZeroSum(Tied):
    """Numbers that sum to zero, by a reflection that takes the last axis to their sum."""

    def _reflected(self, x: Array) -> Array:
        normal = np.full(x.shape[-1], x.shape[-1] ** -0.5)
        normal[-1] += 1
        return x - (x @ normal)[..., None] * (2 * normal / (normal @ normal))

    def value(self, u: Array) -> tuple[Array, Array]:
        padded = np.concatenate([u, np.zeros((*u.shape[:-1], 1))], axis=-1)
        return self._reflected(padded), np.zeros(u.shape[:-1])

    def free(self, x: Array) -> Array:
        return self._reflected(x)[..., :-1]


class Cholesky(Tied):
    """A lower triangle, by the logs of its diagonal and then each entry over that of its row."""

    def _layout(self, shape: Shape) -> tuple[int, int]:
        self.order, self.below = shape[-1], np.tril_indices(shape[-1], -1)
        return math.prod(shape[:-2]), shape[-1] * (shape[-1] + 1) // 2

    def _unit_triangle(self, u: Array) -> Array:
        triangle = np.tile(np.eye(self.order), (*u.shape[:-1], 1, 1))
        triangle[..., *self.below] = u
        return triangle

    def value(self, u: Array) -> tuple[Array, Array]:
        logs = np.where(np.abs(u[..., : self.order]) < LARGEST_LOG / 2, u[..., : self.order], np.nan)
        triangle = np.exp(logs)[..., None] * self._unit_triangle(u[..., self.order :])
        return triangle, logs @ np.arange(1.0, self.order + 1)

    def free(self, x: Array) -> Array:
        diagonal = np.diagonal(x, axis1=-2, axis2=-1)
        return np.concatenate([np.log(diagonal), (x / diagonal[..., None])[..., *self.below]], axis=-1)


class CholeskyCorrelation(Cholesky):
    """A lower triangle whose rows have length one."""

    def _layout(self, shape: Shape) -> tuple[int, int]:
        return super()._layout(shape)[0], shape[-1] * (shape[-1] - 1) // 2

    def value(self, u: Array) -> tuple[Array, Array]:
        triangle = self._unit_triangle(u)
        lengths = np.linalg.norm(triangle, axis=-1)
        return triangle / lengths[..., None], -np.log(lengths) @ np.arange(2.0, self.order + 2)

    def free(self, x: Array) -> Array:
        return super().free(x)[..., self.order :]


class PackedCholesky(Tied):
    """A factor's rows, end to end: each by the atanh of its partial correlations, then its log length.

    The entries themselves would form a funnel, as all of a row shrink together when its sd nears 0.
    """

    def _layout(self, shape: Shape) -> tuple[int, int]:
        self._starts = np.cumsum(np.arange(1, math.isqrt(2 * shape[-1])))
        return math.prod(shape[:-1]), shape[-1]

    def value(self, u: Array) -> tuple[Array, Array]:
        rows, log_jacobian = [], np.zeros(u.shape[:-1])
        for row in np.split(u, self._starts, axis=-1):
            angles, log_length = row[..., :-1], row[..., -1:]
            # The log length of what is left of the row, from each entry on.
            logs = np.concatenate([log_length, np.log(2) - np.logaddexp(angles, -angles)], -1).cumsum(axis=-1)
            logs = np.where(np.abs(logs) < LARGEST_LOG / 2, logs, np.nan)
            rows += [np.exp(logs[..., :-1]) * np.tanh(angles), np.exp(logs[..., -1:])]
            log_jacobian += logs.sum(axis=-1)
        return np.concatenate(rows, axis=-1), log_jacobian

    def free(self, x: Array) -> Array:
        rows = []
        for row in np.split(x, self._starts, axis=-1):
            lengths = np.hypot.accumulate(row[..., ::-1], axis=-1)[..., ::-1]
            lengths = np.where(row[..., -1:] > 0, lengths, np.nan)
            rows += [np.arcsinh(row[..., :-1] / lengths[..., 1:]), np.log(lengths[..., :1])]
        return np.concatenate(rows, axis=-1)


def _squared(root: Array) -> Array:
    square = root @ root.mT
    return (square + square.mT) / 2


class PositiveDefinite(Cholesky):
    """A covariance or precision matrix, by its Cholesky factor."""

    def value(self, u: Array) -> tuple[Array, Array]:
        root, log_jacobian = super().value(u)
        powers = np.arange(self.order, 0.0, -1)
        return _squared(root), log_jacobian + u[..., : self.order] @ powers + self.order * np.log(2)

    def free(self, x: Array) -> Array:
        return super().free(cholesky(x))


class Correlation(CholeskyCorrelation):
    """A correlation matrix, by its Cholesky factor."""

    def value(self, u: Array) -> tuple[Array, Array]:
        root, log_jacobian = super().value(u)
        logs, square = np.log(np.diagonal(root, axis1=-2, axis2=-1)), _squared(root)
        square[..., range(self.order), range(self.order)] = 1
        return square, log_jacobian + logs @ np.arange(self.order - 1.0, -1, -1)

    def free(self, x: Array) -> Array:
        return super().free(cholesky(x))


_TIES: dict[str, type[Tied]] = {
    "simplex": Simplex,
    "zero-sum": ZeroSum,
    "cholesky": Cholesky,
    "cholesky-correlation": CholeskyCorrelation,
    "positive-definite": PositiveDefinite,
    "correlation": Correlation,
}


def tie(name: str, support: Support, shape: Shape) -> Tied | None:
    """Return the chart of a variable whose elements are tied; None if each can move alone."""
    if support.packed:
        return PackedCholesky(shape)
    if support.constraint is None or support.discrete:
        return None
    if support.constraint not in _TIES:
        raise DeriveError(f"derive cannot integrate over {name}, whose constraint is {support.constraint}.")
    return _TIES[support.constraint](shape)
