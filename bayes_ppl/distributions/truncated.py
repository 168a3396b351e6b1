"""The truncated Normal, worked in distances from its mode so that a far tail keeps its digits."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.polynomial.legendre import leggauss
from scipy import special

from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array
from bayes_ppl.numerics.roots import find_root

#: Gauss-Legendre rules on (0, 1): for a density that falls by under a tenth, and for one that falls by e^45.
_SHORT, _LONG = (((nodes + 1) / 2, weights / 2) for nodes, weights in map(leggauss, (6, 32)))


def _fall(z: Array, width: Array) -> Array:
    """Return how far the standard Normal's log density falls from ``z`` to ``z + width``."""
    return width * (z + width / 2)


def _reach(z: Array, fall: float) -> Array:
    """Return the width over which it falls by ``fall`` from ``z``, which is not negative."""
    return 2 * fall / (z + np.hypot(z, np.sqrt(2 * fall)))


@np.errstate(all="ignore")
def _mass(z: Array, width: Array) -> Array:
    """Return the Normal's mass from ``z >= 0`` to ``z + width``, over its density at ``z``."""
    fall = _fall(z, width)
    wide = special.erfcx(z / np.sqrt(2)) - np.exp(-fall) * special.erfcx((z + width) / np.sqrt(2))
    narrow = width * sum(w * np.exp(-_fall(z, width * t)) for t, w in zip(*_SHORT, strict=True))
    return np.where(fall < 0.1, narrow, wide * np.sqrt(np.pi / 2))


class TruncatedNormal(Distribution):
    """Normal(loc, scale), given that it lies between ``lower`` and ``upper``. Either may be infinite."""

    loc: Any
    scale: Any
    lower: Any = -np.inf
    upper: Any = np.inf

    def support(self) -> tuple[Any, Any]:
        return self.lower, self.upper

    def mode(self) -> Any:
        return np.clip(self.loc, self.lower, self.upper) + np.zeros(self.shape)[()]

    def _sides(self) -> tuple[Array, Array, Array]:
        """Return the distances from the mode to ``loc``, ``lower`` and ``upper``, in units of ``scale``."""
        mode = self.mode()
        return np.abs(mode - self.loc) / self.scale, *(np.abs(e - mode) / self.scale for e in self.support())

    def _total(self) -> Array:
        z, left, right = self._sides()
        return _mass(z, left) + _mass(z, right)

    @np.errstate(over="ignore")
    def logpdf(self, x: Any) -> Any:
        fall = _fall(self._sides()[0], np.abs(x - self.mode()) / self.scale)
        outside = np.less(x, self.lower) | np.greater(x, self.upper)
        return np.where(outside, -np.inf, -fall - np.log(self._total() * self.scale))[()]

    @np.errstate(all="ignore")
    def cdf(self, x: Any) -> Any:
        x = np.clip(x, self.lower, self.upper)
        (z, left, _), away = self._sides(), np.abs(x - self.mode()) / self.scale
        tail = np.exp(-_fall(z, away)) * _mass(z + away, (x - self.lower) / self.scale)
        mass = np.where(x < self.mode(), tail, _mass(z, left) + _mass(z, away))
        return np.where(x == self.lower, 0.0, np.minimum(mass / self._total(), 1))[()]

    def sf(self, x: Any) -> Any:
        return TruncatedNormal(-self.loc, self.scale, -self.upper, -self.lower).cdf(np.negative(x))

    @np.errstate(all="ignore")
    def ppf(self, q: Any) -> Any:
        q, loc, scale, lower, upper = np.broadcast_arrays(q, *self.parameters().values())
        # The Normal's mass below x is a weighted mean of those below the ends, and so is the mass above.
        a, b, log_q, log_rest = (lower - loc) / scale, (upper - loc) / scale, np.log(q), np.log1p(-q)
        below, above = (
            np.logaddexp(log_rest + special.log_ndtr(side * a), log_q + special.log_ndtr(side * b))
            for side in (1, -1)
        )
        z = special.ndtri_exp(np.minimum(below, above)) * np.where(below < above, 1, -1)
        x = np.select([q == 0, q == 1], [lower, upper], loc + scale * z)
        # That has too few digits where x is much nearer to an end than to loc.
        rough = (np.minimum(x - lower, upper - x) < 1e-5 * scale * (1 + np.abs(z))) & (q > 0) & (q < 1)
        if rough.any():
            x[rough] = TruncatedNormal(loc[rough], scale[rough], lower[rough], upper[rough])._solve(q[rough])
        return x[()]

    def _solve(self, q: Array) -> Array:
        reach, mode = self.scale * _reach(self._sides()[0], 750), self.mode()
        return find_root(
            lambda x: np.where(q < 0.5, self.cdf(x) / q - 1, 1 - self.sf(x) / (1 - q)),
            np.maximum(self.lower, mode - reach),
            np.minimum(self.upper, mode + reach),
        )

    def _moment(self, order: int) -> Array:
        """Return a moment about the mode, by quadrature: the textbook formula cancels in a tail."""
        (z, *sides), total = self._sides(), np.zeros(self.shape)
        for sign, side in zip((-1, 1), sides, strict=True):
            width = np.minimum(side, _reach(z, 45))
            for t, weight in zip(*_LONG, strict=True):
                total += weight * width * (sign * width * t) ** order * np.exp(-_fall(z, width * t))
        return total / self._total() * self.scale**order

    def mean(self) -> Any:
        return self.mode() + self._moment(1)

    def var(self) -> Any:
        return self._moment(2) - self._moment(1) ** 2
