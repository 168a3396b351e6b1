"""A user's claimed distribution as a table of numbers, so that it is saved without saving any code."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit, logit

from bayes_ppl.core.distribution import Distribution, Shape
from bayes_ppl.core.inputs import Array
from bayes_ppl.distributions.scipy_adapters import ProbabilityTable

#: Levels that are even on the logit scale, from 1e-6 to 1 - 1e-6.
_EVEN = expit(np.linspace(-14, 14, 561))
#: The median and the ends of the usual intervals are always among the levels.
_TAILS = np.array([0.005, 0.025, 0.05, 0.25, 0.5])
#: A long vector gets fewer levels, so that its tables stay near 50 MB.
_MOST_QUANTILES = 2_000_000


class QuantileTable(Distribution):
    """Quantiles at ``levels``, with the CDF and log density at each; in between, these are interpolated."""

    levels: Array
    quantiles: Array
    cumulative: Array
    log_density: Array
    moments: tuple[Array, Array]
    ends: tuple[Array, Array]

    @property
    def shape(self) -> Shape:
        return self.quantiles.shape[1:]

    def support(self) -> tuple[Any, Any]:
        return self.ends[0][()], self.ends[1][()]

    def logpdf(self, x: Any) -> Any:
        return self._each(x, lambda x, q, _, density: np.interp(x, q, density, -np.inf, -np.inf))

    def cdf(self, x: Any) -> Any:
        return self._each(x, lambda x, q, *_: expit(np.interp(x, q, logit(self.levels), -np.inf, np.inf)))

    def ppf(self, q: Any) -> Any:
        return self._each(q, lambda p, quantiles, *_: np.interp(logit(p), logit(self.levels), quantiles))

    def mean(self) -> Any:
        return self.moments[0][()]

    def var(self) -> Any:
        return self.moments[1][()]

    def mode(self) -> Any:
        return np.take_along_axis(self.quantiles, self.log_density.argmax(axis=0)[None], 0)[0][()]

    def _each(self, x: Any, look_up: Callable[..., Any]) -> Any:
        x = np.broadcast_to(x, np.broadcast_shapes(np.shape(x), self.shape))
        found = np.empty(x.shape)
        for at in np.ndindex(self.shape):
            # An axis of length one serves every entry of x along it.
            into = (..., *(i if size > 1 else slice(None) for i, size in zip(at, self.shape, strict=True)))
            tables = (table[:, *at] for table in (self.quantiles, self.cumulative, self.log_density))
            found[into] = look_up(x[into], *tables)
        return found[()]


class CountQuantiles(QuantileTable):
    """The same on whole numbers. Every value of some weight is among the quantiles, and so is exact."""

    discrete: ClassVar[bool] = True

    def logpdf(self, x: Any) -> Any:
        def look_up(x: Array, quantiles: Array, cumulative: Array, log_density: Array) -> Array:
            # Values between two quantiles share the probability that is left between them.
            above = np.minimum(np.searchsorted(quantiles, x), len(quantiles) - 1)
            skipped = np.maximum(quantiles[above] - quantiles[above - 1] - 1, 1)
            left = cumulative[above] - np.exp(log_density[above]) - cumulative[above - 1]
            inside = (np.floor(x) == x) & (x > quantiles[0]) & (x < quantiles[-1]) & (left > 1e-14)
            between = np.where(inside, np.log(np.maximum(left, 1e-14) / skipped), -np.inf)
            return np.where(quantiles[above] == x, log_density[above], between)

        return self._each(x, look_up)

    def cdf(self, x: Any) -> Any:
        def look_up(x: Array, quantiles: Array, cumulative: Array, log_density: Array) -> Array:
            values, first = np.unique(quantiles, return_index=True)
            below = cumulative[first] - np.exp(log_density[first])
            steps, heights = np.c_[values - 1, values].ravel(), np.c_[below, cumulative[first]].ravel()
            return expit(
                np.interp(np.floor(x), steps, logit(np.clip(heights, 1e-300, 1 - 1e-16)), -np.inf, np.inf)
            )

        return self._each(x, look_up)

    def cdf_below(self, x: Array) -> Array:
        return self.cdf(np.ceil(x) - 1)

    def ppf(self, q: Any) -> Any:
        last = len(self.levels) - 1
        return self._each(q, lambda p, values, cdf, _: values[np.minimum(np.searchsorted(cdf, p), last)])


def tabulate(distribution: Distribution) -> QuantileTable | ProbabilityTable:
    """Return the table of each element of ``distribution``."""
    if isinstance(distribution, QuantileTable | ProbabilityTable):
        return distribution
    each, shape = distribution.marginal(), distribution.shape
    step = 1 + len(_EVEN) * math.prod(shape) // _MOST_QUANTILES
    levels = np.unique(np.concatenate([_EVEN[::step], _EVEN[-1:], _TAILS, 1 - _TAILS]))

    def full(value: Any, *leading: int) -> Array:
        return np.broadcast_to(value, (*leading, *shape)).astype(float)

    with np.errstate(all="ignore"):
        quantiles = full(each.ppf(levels.reshape(-1, *[1] * len(shape))), len(levels))
        low, high = each.support()
        return (CountQuantiles if distribution.discrete else QuantileTable)(
            levels,
            quantiles,
            full(each.cdf(quantiles), len(levels)),
            full(each.logpdf(quantiles), len(levels)),
            (full(each.mean()), full(each.var())),
            (full(low), full(high)),
        )
