"""Finite mixtures of one family."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from bayes_ppl.core.distribution import Discrete, Distribution, Shape
from bayes_ppl.core.inputs import Array
from bayes_ppl.distributions.composite import Stacked
from bayes_ppl.distributions.compression import RUN, condensed
from bayes_ppl.numerics.arrays import slices
from bayes_ppl.numerics.roots import find_root

_BLOCK = 1 << 16
_SKETCH = 1 << 11


class Mixture(Distribution):
    """One continuous variable that follows ``components[i]`` with probability ``weights[i]``.

    ``components`` is one distribution whose parameters are numbers or flat arrays, or a ``Stacked``.
    """

    weights: Array
    components: Distribution

    shape = ()

    def _select(self, index: Any) -> Distribution:
        if isinstance(self.components, Stacked):
            return Stacked(self.components.each[index])
        chosen = {name: v[index] if np.ndim(v) else v for name, v in self.components.parameters().items()}
        return type(self.components)(**chosen)

    def _combined(self, x: Any, part: Callable[[Distribution, Array, Array], Array], add: np.ufunc) -> Any:
        """Add up ``part`` over a few of ``x`` and of the components at a time, to bound memory."""
        column = np.asarray(x, dtype=float).reshape(-1, 1)
        rows, totals = slices(max(len(column), 1), len(self.weights), _BLOCK), []
        for block in slices(len(self.weights), 1, _BLOCK):
            some, weights = self._select(block), self.weights[block]
            totals.append(np.concatenate([part(some, column[at], weights) for at in rows]))
        return add.reduce(totals).reshape(np.shape(x))[()]

    def support(self) -> tuple[Any, Any]:
        low, high = self.components.support()
        return np.min(low), np.max(high)

    @np.errstate(divide="ignore")
    def logpdf(self, x: Any) -> Any:
        return self._combined(
            x, lambda some, x, w: special.logsumexp(some.logpdf(x) + np.log(w), axis=1), np.logaddexp
        )

    def cdf(self, x: Any) -> Any:
        return np.minimum(self._combined(x, lambda some, x, w: some.cdf(x) @ w, np.add), 1)

    def sf(self, x: Any) -> Any:
        return np.minimum(self._combined(x, lambda some, x, w: some.sf(x) @ w, np.add), 1)

    @cached_property
    def _sketch(self) -> Mixture:
        """A mixture of a few of the components that is close to this one, to guide searches."""
        if len(self.weights) <= 4 * _SKETCH:
            return self
        chosen = np.searchsorted(np.cumsum(self.weights), (np.arange(_SKETCH) + 0.5) / _SKETCH)
        index, times = np.unique(chosen, return_counts=True)
        return Mixture(times / _SKETCH, self._select(index))

    @cached_property
    def _condensed(self) -> Mixture:
        """A stand-in whose CDF is this one's to about 1e-12; some of its weights may be negative."""
        return Mixture(*condensed(self.weights, self.components)) if len(self.weights) > 16 * RUN else self

    @cached_property
    def _known_quantiles(self) -> dict[float, float]:
        return {}

    def ppf(self, q: Any) -> Any:
        if np.ndim(q) == 0 and float(q) in self._known_quantiles:
            return self._known_quantiles[float(q)]
        flat = np.asarray(q, dtype=float).ravel()
        inner = np.where((flat > 0) & (flat < 1), flat, 0.5)
        roots = np.full(len(flat), np.nan) if self._sketch is self else self._polished(inner)
        unsolved = np.flatnonzero(np.isnan(roots))
        for some in slices(len(unsolved), len(self.weights), 16 * _BLOCK):
            roots[unsolved[some]] = self._bracketed(inner[unsolved[some]])
        result = np.select([flat == 0, flat == 1, flat == inner], [*self.support(), roots], np.nan)
        if np.ndim(q) == 0:
            self._known_quantiles[float(q)] = result[0]
        return result.reshape(np.shape(q))[()]

    def _bracketed(self, q: Array) -> Array:
        # The mixture's quantile lies between those of its components; normal scores straighten the CDF.
        each = np.clip(self.components.ppf(q[:, None]), -1e300, 1e300)
        target = special.ndtri(q)
        return find_root(lambda x: special.ndtri(self.cdf(x)) - target, each.min(1), each.max(1), 1e-12)

    @np.errstate(all="ignore")
    def _polished(self, q: Array) -> Array:
        """Return the sketch's quantiles after secant steps on the whole mixture; NaN where they fail.

        The steps stop when the CDF is, or will be after one more, within 1e-10 of the tail probability.
        """
        x, roots = self._sketch.ppf(q), np.full(len(q), np.nan)
        left, tail = np.arange(len(q)), np.minimum(q, 1 - q)
        cdf = self._condensed.cdf if np.all(tail >= 0.005) else self.cdf
        slope, miss = self._sketch.pdf(x), cdf(x) - q
        for _ in range(12):
            moved = x - miss / slope
            now = cdf(moved) - q[left]
            slope = np.where(now != miss, (now - miss) / (moved - x), slope)
            close = np.abs(now) * np.minimum(np.abs(now / miss), 1) <= 1e-10 * tail[left]
            done = (close | (now == 0) | (moved == x)) & (slope > 0) & np.isfinite(moved)
            roots[left[done]] = (moved - now / slope)[done]
            going = ~done & (slope > 0) & np.isfinite(moved)
            left, x, slope, miss = left[going], moved[going], slope[going], now[going]
            if not left.size:
                break
        return roots

    def mean(self) -> Any:
        means = self.components.mean() + np.zeros_like(self.weights)
        if not np.isfinite(means).all():
            return means[~np.isfinite(means)].sum()
        anchor = means[np.argmax(self.weights)]
        return anchor + (means - anchor) @ self.weights

    def var(self) -> Any:
        within = self.components.var()
        if not np.isfinite(within).all():
            return np.inf
        return (within + np.square(self.components.mean() - self.mean())) @ self.weights

    def mode(self) -> Any:
        peaks = self.components.mode() + np.zeros_like(self.weights)
        heights = self.components.pdf(peaks) * self.weights
        tallest = peaks[np.argpartition(heights, -min(16, len(peaks)))[-16:]]
        points = np.unique(
            np.concatenate(
                [tallest, self._sketch.ppf(np.linspace(0.02, 0.98, 25)), [peaks.min(), peaks.max()]]
            )
        )
        for _ in range(14):
            best = int(np.argmax(self.logpdf(points)))
            left, peak, right = points[np.clip([best - 1, best, best + 1], 0, len(points) - 1)]
            points = np.unique([np.linspace(left, peak, 5), np.linspace(peak, right, 5)])
        return peak

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        chosen = np.asarray(rng.choice(len(self.weights), size=shape, p=self.weights))
        if isinstance(self.components, Stacked):
            each = self.components.draw(rng, (*shape, len(self.weights)))
            return np.take_along_axis(each, chosen[..., None], -1)[..., 0]
        return self._select(chosen).draw(rng, shape)


class CountMixture(Discrete, Mixture):
    """A mixture whose components are distributions on whole numbers."""

    def support(self) -> tuple[Any, Any]:
        return Mixture.support(self)

    def mode(self) -> Any:
        peaks = self.components.mode() + np.zeros_like(self.weights)
        points = np.quantile(peaks, np.linspace(0, 1, 65), method="inverted_cdf", weights=self.weights)
        return self._peak_among(np.append(points, [peaks.min(), peaks.max()]))


def mixture(weights: Array, components: Distribution) -> Mixture:
    """Return the mixture of continuous or of discrete ``components``."""
    return (CountMixture if components.discrete else Mixture)(weights, components)
