"""The prior of the population, and the Normal mixtures that integrating out its spread gives."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from bayes_ppl.core.distribution import Distribution, Shape
from bayes_ppl.core.inputs import Array
from bayes_ppl.distributions.continuous import Normal
from bayes_ppl.distributions.piecewise import highest_point
from bayes_ppl.models.hierarchical.spread_prior import SpreadPrior
from bayes_ppl.numerics.arrays import slices
from bayes_ppl.numerics.roots import find_root

_BLOCK = 1 << 16


class Prior(NamedTuple):
    """``mu ~ Normal(mean, sd)`` and the prior of the ``spread``."""

    mean: float
    sd: float
    spread: SpreadPrior


class NormalMixture(Distribution):
    """Each element is ``origin + Normal(loc[..., i], sd[..., i])`` with probability ``weights[i]``.

    ``variance`` replaces the mixture's own, where a tail too thin to list still adds to it.
    """

    weights: Array
    origin: Any
    loc: Array
    sd: Array
    variance: float | None = None

    @property
    def shape(self) -> Shape:
        return self.loc.shape[:-1]

    def _components(self, elements: Array) -> Normal:
        return Normal(*(each.reshape(-1, len(self.weights))[elements] for each in (self.loc, self.sd)))

    def _each(self, x: Any, function: Callable[[Normal, Array], Array]) -> Any:
        """Apply ``function`` to a few of ``x`` at a time, as a column beside their components."""
        elements, x = np.broadcast_arrays(np.arange(self.loc[..., 0].size).reshape(self.shape), x)
        result = np.empty(x.size)
        for part in slices(x.size, len(self.weights), _BLOCK):
            result[part] = function(self._components(elements.flat[part]), x.flat[part][:, None])
        return result.reshape(x.shape)[()]

    def logpdf(self, x: Any) -> Any:
        gap = np.subtract(x, self.origin)
        return self._each(gap, lambda parts, x: special.logsumexp(parts.logpdf(x), axis=1, b=self.weights))

    def cdf(self, x: Any) -> Any:
        return self._tail(Normal.cdf, np.subtract(x, self.origin))

    def sf(self, x: Any) -> Any:
        return self._tail(Normal.sf, np.subtract(x, self.origin))

    def _tail(self, tail: Callable[[Normal, Array], Array], gap: Array) -> Any:
        return np.minimum(self._each(gap, lambda parts, x: tail(parts, x) @ self.weights), 1)

    def ppf(self, q: Any) -> Any:
        return self.origin + self._each(q, self._quantiles)

    def _quantiles(self, parts: Normal, column: Array) -> Array:
        # Work in the nearer tail, and in normal scores, which straighten the CDF.
        q = column[:, 0]
        inside = (q > 0) & (q < 1)
        side, tail = np.where(q > 0.5, -1.0, 1.0), np.where(inside, np.minimum(q, 1 - q), 0.5)
        mirrored, score = Normal(side[:, None] * parts.loc, parts.sd), special.ndtri(tail)
        each = mirrored.ppf(tail[:, None])

        def excess(x: Array) -> Array:
            return special.ndtri(np.minimum(mirrored.cdf(x[:, None]) @ self.weights, 1)) - score

        root = find_root(excess, each.min(axis=1), each.max(axis=1), 1e-11)
        return np.select([inside, q == 0, q == 1], [side * root, -np.inf, np.inf], np.nan)

    def mean(self) -> Any:
        return self.origin + self.loc @ self.weights

    def var(self) -> Any:
        if self.variance is not None:
            return self.variance
        gaps = self.loc - (self.loc @ self.weights)[..., None]
        return sum(np.einsum("...i,...i,i->...", each, each, self.weights) for each in (gaps, self.sd))

    def mode(self) -> Any:
        return highest_point(self)

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        first = np.arange(0, self.loc.size, len(self.weights)).reshape(self.shape)
        chosen = first + rng.choice(len(self.weights), size=shape, p=self.weights)
        return np.asarray(self.origin + rng.normal(self.loc.ravel()[chosen], self.sd.ravel()[chosen]))

    def __repr__(self) -> str:
        mean = np.array2string(np.asarray(self.mean()), threshold=6, precision=6, separator=", ")
        return f"NormalMixture(by quadrature, mean={mean})"
