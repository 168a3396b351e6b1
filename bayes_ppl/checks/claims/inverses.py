"""Undo a one-to-one function of a variable, and find its Jacobian, from its values alone."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from bayes_ppl.core.inputs import Array
from bayes_ppl.core.protocols import Support

#: A function of one variable. Its argument and its result have the axes (trial, point, ...).
type Map = Callable[[Array], Array]

_EPSILON = float(np.finfo(float).eps)
#: A call costs about as much for this many numbers as for one, so a search tries that many at once.
_FREE = 4096
#: The steps of a numerical derivative, as shares of the room around the point.
_STEPS = 4.0 ** -np.arange(1.5, 11)
_LARGEST_LINEAR = 2000


@dataclass(frozen=True)
class Inverse(ABC):
    """The inverse of a function whose values lie in ``support``."""

    support: Support

    @abstractmethod
    def __call__(self, function: Map, y: Array) -> tuple[Array, Array, Array]:
        """Return ``x``, ``log |dx / dy|`` (``-inf`` where there is no ``x``), and the error of that log."""


@np.errstate(all="ignore")
def somewhere(support: Support, z: Array) -> Array:
    """Map real numbers into ``support``, keeping their order."""
    low, high = (np.broadcast_to(end, z.shape) for end in (support.lower, support.upper))
    below, above = np.isfinite(low), np.isfinite(high)
    x = np.select(
        [below & above, below, above],
        [low + (high - low) * special.expit(z), low + np.exp(z), high - np.exp(-z)],
        z,
    )
    return np.round(x).astype(int) if support.discrete else x


def _ordinal(x: Array) -> Array:
    """Number the floats in order, with 2 ** 63 for zero."""
    bits, zero = np.abs(x).view(np.uint64), np.uint64(1 << 63)
    return np.where(x < 0, zero - bits, zero + bits)


def _float(ordinal: Array) -> Array:
    zero = np.uint64(1 << 63)
    return np.where(ordinal < zero, -(zero - ordinal).view(float), (ordinal - zero).view(float))


@dataclass(frozen=True)
class _Monotone(Inverse):
    """A rising or falling function of each element, on ``domain``. It is solved to the last bit."""

    domain: Support

    def __call__(self, function: Map, y: Array) -> tuple[Array, Array, Array]:
        anchors = np.array([somewhere(self.domain, np.full(y.shape, z)) for z in (-1.0, 1.0)])
        rising = np.where(np.subtract(*function(anchors)) > 0, -1, 1)
        low, high = (_ordinal(end + np.zeros(y.shape)) for end in (self.domain.lower, self.domain.upper))
        ways = int(np.clip(_FREE // y.size, 2, 256))
        cuts = np.arange(1, ways, dtype=np.uint64).reshape(-1, *[1] * y.ndim)
        while (high - low > 1).any():
            tried = np.minimum(low + cuts * np.maximum((high - low) // np.uint64(ways), 1), high)
            x = _float(tried)
            found = function(x)
            # Far out a function may give NaN, as exp(x) / (1 + exp(x)) does.
            short = np.where(np.isnan(found), x < anchors[0], rising * found < rising * y) & (tried < high)
            count = np.logical_and.accumulate(short).sum(axis=0)[None]
            edges = np.concatenate([low[None], tried, high[None]])
            low, high = (np.take_along_axis(edges, count + side, 0)[0] for side in (0, 1))
        x = _float(np.array([low, high]))
        gaps = rising * (function(x) - y)
        solved = ((gaps[0] <= 0) & (gaps[1] >= 0)).reshape(len(y), -1).all(axis=1)
        x = np.where(-gaps[0] < gaps[1], x[0], x[1])
        slope, error = (part.reshape(len(y), -1) for part in self._slope(function, x, y))
        return x, np.where(solved, -np.log(np.abs(slope)).sum(axis=1), -np.inf), error.sum(axis=1)

    def _slope(self, function: Map, x: Array, y: Array) -> tuple[Array, Array]:
        """Return the derivative and its relative error, by Richardson's extrapolation at the best step."""
        room = np.minimum(np.minimum(x - self.domain.lower, self.domain.upper - x), np.maximum(np.abs(x), 1))
        steps = _STEPS.reshape(-1, *[1] * x.ndim) * room
        parts = np.array_split(
            np.concatenate([x + steps, x - steps]), min(2 * len(steps), 1 + x.size // _FREE)
        )
        up, down = np.split(np.concatenate([function(part) for part in parts]), 2)
        slopes = (up - down) / ((x + steps) - (x - steps))
        for factor in (16, 256):
            slopes = (factor * slopes[1:] - slopes[:-1]) / (factor - 1)
        errors = (np.abs(np.diff(slopes, axis=0)) + _EPSILON * np.abs(y) / steps[2:-1]) / np.abs(slopes[:-1])
        best = np.argmin(np.nan_to_num(errors, nan=np.inf), axis=0)[None]
        return np.take_along_axis(slopes, best, 0)[0], np.take_along_axis(errors, best, 0)[0]


@dataclass(frozen=True)
class _Linear(Inverse):
    """A shift plus a matrix times the variable, as a cumulative sum is. Both may use other variables."""

    def __call__(self, function: Map, y: Array) -> tuple[Array, Array, Array]:
        size = y[0].size
        corners = np.eye(size + 1, size, -1).reshape(size + 1, 1, *y.shape[1:])
        found = np.array([function(np.broadcast_to(c, (1, *y.shape))).reshape(len(y), size) for c in corners])
        matrices = np.moveaxis(found[1:] - found[0], 0, -1)
        volume = np.linalg.slogdet(np.nan_to_num(matrices))[1]
        regular = np.isfinite(volume) & np.isfinite(matrices).all(axis=(1, 2))
        inverses = np.linalg.inv(np.where(regular[:, None, None], matrices, np.eye(size)))
        x = np.matvec(inverses, y.reshape(len(y), size) - found[0])
        error = _EPSILON * (np.abs(inverses).mT * np.abs(np.moveaxis(found[1:], 0, -1))).sum(axis=(1, 2))
        return x.reshape(y.shape), np.where(regular, -volume, 0), np.where(regular, error, np.inf)


@dataclass(frozen=True)
class _MatrixInverse(Inverse):
    """A precision matrix for a covariance matrix, or the reverse."""

    def __call__(self, function: Map, y: Array) -> tuple[Array, Array, Array]:
        side = y.shape[-1]
        values = np.linalg.eigvalsh(np.nan_to_num(y))
        possible = (values[:, 0] > 0) & np.isclose(y, y.mT, 1e-8, 1e-8 * values[:, -1:, None]).all(
            axis=(1, 2)
        )
        x = np.linalg.inv(np.where(possible[:, None, None], y, np.eye(side)))
        jacobian = np.where(possible, -(side + 1) * np.log(values).sum(axis=1), -np.inf)
        return (x + x.mT) / 2, jacobian, side * _EPSILON * np.abs(values[:, -1] / values[:, 0])


@np.errstate(all="ignore")
def inverse_of(function: Map, trial: Array, domain: Support, *, alone: bool) -> Inverse | None:
    """Return the inverse of a function that is tried at the points ``trial``; None unless it has one.

    It is ``alone`` if no other variable enters it, so that the bounds of its values are fixed.
    """
    found = function(trial[None])[0]
    if trial.ndim == 3 and trial.shape[1] == trial.shape[2] and np.allclose(trial, trial.mT):
        inverted = np.allclose(found @ trial, np.eye(trial.shape[1]), atol=1e-6)
        return _MatrixInverse(domain) if inverted else None
    if domain.constraint:
        return None
    rng, other = np.random.default_rng(0), np.roll(trial, 1, axis=0)
    masks = rng.random((8, *trial.shape)) < 0.5
    apart = np.where(masks, function(other[None]), found)
    if np.allclose(function(np.where(masks, other, trial)), apart, 1e-12, 0):
        return _monotone(function, trial, domain, alone)
    middle = function(np.array([trial, other, 0.3 * trial + 0.7 * other, 100 * trial - 99 * other]))
    straight = np.allclose(middle[2:], [0.3 * middle[0] + 0.7 * middle[1], 100 * middle[0] - 99 * middle[1]])
    linear = _Linear(Support())
    if straight and found[0].size <= _LARGEST_LINEAR and np.allclose(linear(function, found)[0], trial):
        return linear
    return None


def _monotone(function: Map, trial: Array, domain: Support, alone: bool) -> Inverse | None:
    z = np.sinh(np.linspace(-6.5, 6.5, 261)).reshape(-1, *[1] * trial.ndim) + np.zeros(trial.shape)
    found = function(somewhere(domain, z))
    rises = np.diff(found, axis=0)
    rises = np.where(np.abs(rises) > 1e-12 * np.abs(found[1:]), rises, 0)
    middle = np.abs(z[1:]) < 5
    if ((rises > 0).any(axis=0) & (rises < 0).any(axis=0)).any() or not rises[middle].all():
        return None
    if not alone:
        return _Monotone(Support(), domain)
    ends = function(np.array([end + np.zeros(trial.shape) for end in (domain.lower, domain.upper)]))[:, 0]
    ends = np.where(rises.sum(axis=0, where=middle)[0] > 0, ends, ends[::-1])
    low, high = (
        np.where(np.isnan(end), far, end)[()] for end, far in zip(ends, (-np.inf, np.inf), strict=True)
    )
    return _Monotone(Support(low, high), domain)
