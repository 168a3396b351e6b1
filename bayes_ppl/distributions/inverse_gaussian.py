"""The inverse Gaussian and its generalisation, by quadrature on the log scale, where both are log-concave.

Bessel functions would give the constant and the moments, but overflow at a large order.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.polynomial.legendre import leggauss

from bayes_ppl.core.distribution import NonNegative, Shape
from bayes_ppl.core.inputs import Array
from bayes_ppl.numerics.roots import find_root
from bayes_ppl.numerics.special import LOG_2PI, log_ratio

_NODES, _WEIGHTS = leggauss(20)
#: A tail is followed until the log density has fallen by this much, which leaves out under 1e-15 of it.
_FALL = 36.0
#: The exponential of more than this would overflow.
_FARTHEST = 700.0


def _fall(t: Array, up: Array, down: Array) -> Array:
    """Return how far the log density is below its peak at a distance ``t`` above it."""
    t = np.clip(t, -_FARTHEST, _FARTHEST)
    return up * (np.expm1(t) - t) + down * (np.expm1(-t) + t)


def _slope(t: Array, up: Array, down: Array) -> Array:
    return up * np.expm1(t) - down * np.expm1(-t)


def _reach(t: Array, up: Array, down: Array, fall: float = _FALL) -> Array:
    """Return a distance past ``t >= 0`` over which the log density falls by ``fall``, or somewhat more."""
    steep, gentle = fall / (up * np.exp(t)), fall / (down * np.exp(-t))
    curved = np.minimum(np.log1p(steep + np.sqrt(2 * steep)), gentle + np.sqrt(2 * gentle))
    return np.minimum(np.minimum(curved, fall / np.abs(_slope(t, up, down))), _FARTHEST)


def _integral(function: Callable[[Array], Array], start: Any, length: Array) -> Array:
    """Integrate by Gauss-Legendre rules on panels no wider than 2, the width of the density's shoulders."""
    panels = int(np.max(length, initial=8, where=np.isfinite(length)) / 2 + 0.5)
    half, nodes = length / panels / 2, _NODES.reshape(-1, *[1] * np.ndim(length))
    sums = (np.tensordot(_WEIGHTS, function(start + half * (2 * i + 1 + nodes)), 1) for i in range(panels))
    return half * sum(sums)


def _tail(t: Any, up: Array, down: Array) -> Array:
    """Return the mass above ``t >= 0``, where the density is 1 at its peak."""
    return _integral(lambda s: np.exp(-_fall(s, up, down)), t, _reach(t, up, down))


class _Bessel(NonNegative):
    """A density proportional to ``x ** (p - 1) * exp(-(a x + b / x) / 2)``."""

    def _natural(self) -> tuple[Any, Any, Any]:
        """Return p, a and b."""
        return tuple(self.parameters().values())

    @cached_property
    @np.errstate(all="ignore")
    def _peak(self) -> tuple[Array, Array, Array]:
        """The x at which log x is most probable, and there ``a x / 2`` and ``b / x / 2``."""
        p, a, b = np.broadcast_arrays(*self._natural())
        root = np.sqrt(a) * np.sqrt(b)
        large = (np.abs(p) + np.hypot(p, root)) / 2
        small = root / large * root / 4
        peak = np.where(p > 0, 2 * large / a, b / large / 2)
        return peak, np.where(p > 0, large, small), np.where(p > 0, small, large)

    @cached_property
    @np.errstate(all="ignore")
    def _total(self) -> Array:
        _, up, down = self._peak
        return _tail(0.0, up, down) + _tail(0.0, down, up)

    @np.errstate(all="ignore")
    def logpdf(self, x: Any) -> Any:
        peak, up, down = self._peak
        value = -_fall(log_ratio(x, peak), up, down) - np.log(self._total) - np.log(x)
        return np.where(np.less_equal(x, 0), -np.inf, value)[()]

    @np.errstate(all="ignore")
    def _below(self, t: Array, up: Array, down: Array) -> Array:
        sides = np.where(t > 0, up, down), np.where(t > 0, down, up)
        tail = np.where(np.isinf(t), 0, _tail(np.minimum(np.abs(t), _FARTHEST), *sides) / self._total)
        return np.where(t > 0, 1 - tail, tail)[()]

    def cdf(self, x: Any) -> Any:
        peak, up, down = self._peak
        return self._below(log_ratio(np.maximum(x, 0.0), peak), up, down)

    def sf(self, x: Any) -> Any:
        peak, up, down = self._peak
        return self._below(-log_ratio(np.maximum(x, 0.0), peak), down, up)

    @np.errstate(all="ignore")
    def ppf(self, q: Any) -> Any:
        q, peak, up, down = np.broadcast_arrays(q, *self._peak)
        high = q > _tail(0.0, *self._peak[:0:-1]) / self._total
        up, down = np.where(high, up, down), np.where(high, down, up)
        target = np.log(np.where(high, 1 - q, q))
        # By log-concavity the tail beyond a point is at most the density there, as a share of the peak's.
        far = _reach(np.zeros(q.shape), up, down, np.clip(1 - target, 1, 750))
        t = find_root(lambda t: np.log(_tail(t, up, down) / self._total) - target, 0.0, far, 1e-13)
        inside = peak * np.exp(np.where(high, t, -t))
        return np.select([q == 0, q == 1, np.isfinite(target)], [0.0, np.inf, inside], np.nan)[()]

    @np.errstate(all="ignore")
    def _moment(self, order: int) -> Array:
        """Return a moment of ``x / peak - 1``. Its integrand reaches as far as the density at p + order."""
        (peak, up, down), (p, a, b) = self._peak, self._natural()
        tilted, *sides = GeneralisedInverseGaussian(p + order, a, b)._peak
        zero = np.zeros(self.shape)
        left, right = _reach(zero, down, up), np.log(tilted / peak) + _reach(zero, sides[0], sides[1])

        def term(t: Array) -> Array:
            return (np.expm1(t) * np.exp(-_fall(t, up, down) / order)) ** order

        value = (_integral(term, -left, left) + _integral(term, 0.0, right)) / self._total
        return np.where(np.isfinite(tilted), value, np.inf)

    def mean(self) -> Any:
        return (self._peak[0] * (1 + self._moment(1)))[()]

    @np.errstate(invalid="ignore")
    def var(self) -> Any:
        second = self._moment(2)
        return np.where(np.isinf(second), np.inf, self._peak[0] ** 2 * (second - self._moment(1) ** 2))[()]

    def mode(self) -> Any:
        p, a, b = self._natural()
        return np.nan_to_num(GeneralisedInverseGaussian(p - 1, a, b)._peak[0])[()]


class GeneralisedInverseGaussian(_Bessel):
    """A positive variable with density proportional to ``x ** (p - 1) * exp(-(a x + b / x) / 2)``."""

    p: Any
    a: Any
    b: Any

    @np.errstate(all="ignore")
    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        """Draw log x by rejection from a flat top with exponential tails, as Devroye (2014) does."""
        peak, up, down = (np.broadcast_to(each, shape).ravel() for each in self._peak)
        ends = np.stack([-_reach(0 * up, down, up, 1.0), _reach(0 * up, up, down, 1.0)])
        falls, slopes = _fall(ends, up, down), _slope(ends, up, down)
        tails = np.exp(-falls) / np.abs(slopes)
        result, left = np.full(peak.shape, np.nan), np.flatnonzero(np.isfinite(tails.sum(axis=0)))
        while left.size:
            t = rng.uniform(ends[0, left] - tails[0, left], ends[1, left] + tails[1, left])
            flat, side = (t >= ends[0, left]) & (t <= ends[1, left]), ((t > 0).astype(int), left)
            beyond, spare = rng.standard_exponential((2, left.size))
            t = np.where(flat, t, ends[side] + beyond / slopes[side])
            kept = _fall(t, up[left], down[left]) < np.where(flat, 0, falls[side] + beyond) + spare
            result[left[kept]], left = t[kept], left[~kept]
        return (peak * np.exp(result)).reshape(shape)


class InverseGaussian(_Bessel):
    """The inverse Gaussian, or Wald, distribution with mean ``mu`` and variance ``mu ** 3 / lam``."""

    mu: Any
    lam: Any

    def _natural(self) -> tuple[Any, Any, Any]:
        return -0.5, self.lam / self.mu / self.mu, self.lam

    @np.errstate(all="ignore")
    def logpdf(self, x: Any) -> Any:
        excess = np.subtract(x, self.mu) / self.mu
        value = (np.log(self.lam) - LOG_2PI - 3 * np.log(x) - self.lam * excess * (excess / x)) / 2
        return np.where(np.less_equal(x, 0) | np.isinf(x), -np.inf, value)[()]

    def mean(self) -> Any:
        return self.mu + 0.0 * self.lam

    def var(self) -> Any:
        return self.mu / self.lam * self.mu * self.mu

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        """Draw as Michael, Schucany and Haas (1976) do, from the root that does not cancel."""
        half = self.mu / self.lam * np.square(rng.standard_normal(shape)) / 2
        ratio = 1 + half + np.sqrt(half) * np.sqrt(half + 2)
        return self.mu * np.where(rng.random(shape) * (1 + ratio) < 1, ratio, 1 / ratio)
