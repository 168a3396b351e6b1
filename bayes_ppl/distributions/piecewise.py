"""Distributions that come from a quadrature, and so are known through a table."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from bayes_ppl.core.distribution import Distribution, NonNegative, Shape
from bayes_ppl.core.inputs import Array
from bayes_ppl.numerics.chebyshev import Panels


def highest_point(distribution: Distribution) -> Any:
    """Return where each element's density is highest, within its central 99.98%."""
    axes = [1] * len(distribution.shape)
    points = distribution.ppf(special.ndtr(np.linspace(-3.7, 3.7, 21)).reshape(-1, *axes))
    # A quantile that rounds to an end of the range has no density there, though it is highest close by.
    low, high = distribution.support()
    points = np.clip(points, np.nextafter(low, high), np.nextafter(high, low))
    for _ in range(20):
        best = np.argmax(distribution.logpdf(points), axis=0)[None]
        left, peak, right = (
            np.take_along_axis(points, np.clip(best + side, 0, len(points) - 1), 0)[0] for side in (-1, 0, 1)
        )
        points = np.stack([left, (left + peak) / 2, peak, (peak + right) / 2, right])
        # At an end of the range the peak is repeated, and its far neighbour must stay in the bracket.
        points[:2] = np.where(left == peak, [peak, peak + (right - peak) / 8], points[:2])
        points[2] = np.where(left == peak, peak + (right - peak) / 4, peak)
    return peak[()]


class Positive(NonNegative):
    """A variable whose log is ``loc + scale * y``, where ``y`` has density ``which`` of ``panels``.

    ``moments`` returns the mean and the variance. The error of a probability is absolute, not relative:
    far out in the tails, where less than about 1e-11 of the mass is left, the density reads 0.
    """

    panels: Panels
    which: Any
    moments: Callable[[], tuple[Any, Any]]
    loc: Any = 0.0
    scale: Any = 1.0

    @property
    def shape(self) -> Shape:
        return np.shape(self.which)

    def _to_line(self, x: Array) -> tuple[Array, Array]:
        """Return ``x`` on the real line, and the log of the slope of that map."""
        return np.log(x), -np.log(x)

    def _from_line(self, y: Array) -> Array:
        return np.exp(y)

    @np.errstate(divide="ignore", invalid="ignore")
    def logpdf(self, x: Any) -> Any:
        y, log_slope = self._to_line(np.clip(x, *self.support()))
        density = self.panels.pdf(self.which, (y - self.loc) / self.scale) / self.scale
        return np.where(np.isinf(y), -np.inf, np.log(density) + log_slope)[()]

    @np.errstate(divide="ignore")
    def cdf(self, x: Any) -> Any:
        y = self._to_line(np.clip(x, *self.support()))[0]
        return np.where(np.isinf(y), y > 0, self.panels.cdf(self.which, (y - self.loc) / self.scale))[()]

    def ppf(self, q: Any) -> Any:
        q = np.asarray(q, dtype=float) + np.zeros(self.shape)
        inside = (q > 0) & (q < 1)
        x = self._from_line(self.loc + self.scale * self.panels.ppf(self.which, np.where(inside, q, 0.5)))
        return np.select([inside, q == 0, q == 1], [x, *self.support()], np.nan)[()]

    def mean(self) -> Any:
        return self.moments()[0]

    def var(self) -> Any:
        return self.moments()[1]

    def mode(self) -> Any:
        return highest_point(self)

    def __repr__(self) -> str:
        median = np.array2string(np.asarray(self.median()), threshold=6, precision=6, separator=", ")
        return f"{type(self).__name__}(by quadrature, median={median})"


class Proportion(Positive):
    """The same for a variable between 0 and 1, with its logit in place of its log."""

    def support(self) -> tuple[Any, Any]:
        return 0.0, 1.0

    def _to_line(self, x: Array) -> tuple[Array, Array]:
        return special.logit(x), -np.log(x) - np.log1p(-x)

    def _from_line(self, y: Array) -> Array:
        return special.expit(y)
