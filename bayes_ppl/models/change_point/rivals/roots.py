"""Counts on the scale where their noise has about the same variance at every rate (Anscombe, 1948)."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array
from bayes_ppl.distributions.continuous import Beta, Gamma, StudentT
from bayes_ppl.distributions.discrete import Binomial, Poisson
from bayes_ppl.distributions.lifetimes import BetaPrime
from bayes_ppl.models.change_point.distributions import BetaDifference
from bayes_ppl.models.change_point.rivals import robust

#: The square root of a Poisson count plus this has a variance near 1/4.
ANSCOMBE = 0.375
#: Moments are summed over these counts, up to a mean of ``_LARGE``; beyond, they have reached their limits.
_COUNTS, _LARGE = np.arange(120.0), 50


@dataclass(frozen=True)
class Roots(ABC):
    """The scale of a series whose usual exposure, or number of trials, is ``size``."""

    size: float

    @abstractmethod
    def of(self, counts: Any, sizes: Any) -> Array:
        """Return the roots of ``counts``."""

    @abstractmethod
    def moments(self, rate: Any, sizes: Any) -> Array:
        """Return the mean and variance of a root, and its covariance with the count, along a first axis."""

    @abstractmethod
    def rates(self, roots: Array) -> Array:
        """Return the observed rates that have these ``roots``, at the usual size."""

    @abstractmethod
    def level(self, root: StudentT, scatter: Array) -> Any:
        """Return a distribution of the rate, with the mean and sd that ``root`` and ``scatter`` imply."""

    @abstractmethod
    def shift(self, before: Any, after: Any) -> Distribution:
        """Return the size of the change between two such levels."""

    @property
    def resolution(self) -> float:
        """The most by which the roots of two counts in a row differ."""
        return float(self.of(1, self.size) - self.of(0, self.size))

    def variance(self, x: Array) -> float:
        """Return the variance that the roots ``x`` would have without overdispersion."""
        rates = np.array([self.rates(part).mean() for part in robust.stretches(x)])
        return robust.size_biased(self.moments(self._inside(rates, x.size), self.size)[1])

    def _inside(self, rate: Any, points: int) -> Any:
        """Return ``rate`` moved half an event away from where the noise would vanish."""
        return np.maximum(rate, 0.5 / points / self.size)

    def series(self, counts: Array, sizes: Array | None) -> tuple[Array, Array | None]:
        """Return ``counts`` as roots at the usual size, and the precision of each relative to those.

        The mean of a root depends on its size. So each is measured from its mean at the pooled rate, in units
        of that mean's slope there: a steady rate then gives a steady level, however the sizes drift.
        """
        seen = ~np.isnan(counts)
        if sizes is None or (sizes[seen] == self.size).all():
            return self.of(counts, self.size), None
        sizes = np.where(seen, sizes, self.size)
        rate = self._inside(counts[seen].sum() / sizes[seen].sum(), int(seen.sum()))
        grid = self._grid(np.append(sizes, self.size))
        # In an exponential family, that covariance is the slope of the mean.
        mean, variance, slope = self.moments(rate, grid)
        # What is left of a mean beside the root of the expected count is small and smooth, so it
        # interpolates.
        tables = mean - self.of(rate * grid, grid), np.log(slope), np.log(variance)
        (bias, slopes, variances), usual = (
            [np.interp(np.log(at), np.log(grid), table) for table in tables] for at in (sizes, self.size)
        )
        away = self.of(counts, sizes) - self.of(rate * sizes, sizes) - bias
        values = self.of(rate * self.size, self.size) + usual[0] + away * np.exp(usual[1] - slopes)
        weights = np.exp(2 * (slopes - usual[1]) + usual[2] - variances)
        return values, np.where(seen, _evened(values[seen], weights, seen), 1)

    def _grid(self, sizes: Array) -> Array:
        return np.geomspace(sizes.min(), sizes.max(), 300)


def _evened(x: Array, weights: Array, seen: Array) -> Array:
    """Return ``weights`` evened out, as far as neighbours show noise that no size averages away."""
    squares, variances = np.square(np.diff(x)), 1 / weights[seen]
    if not squares.any():
        return weights
    pairs, extras = (variances[1:] + variances[:-1]) / 2, np.append(0, 4.0 ** np.arange(-3, 6))
    scaled = (np.sort(squares / (pairs + extra))[: -1 if squares.size > 8 else None] for extra in extras)
    costs = [
        squares.size * math.log(each.mean() or 1e-300) + np.log(pairs + extra).sum()
        for each, extra in zip(scaled, extras, strict=True)
    ]
    # Any evening must gain 1 in log likelihood.
    extra = extras[np.argmin(np.add(costs, 2 * (extras > 0)))]
    return (1 + extra) / (1 / weights + extra)


def _summed(chances: Array, roots: Array) -> Array:
    mean = np.vecdot(chances, roots)
    away = roots - mean[..., None]
    return np.array([mean, np.vecdot(chances, np.square(away)), np.vecdot(chances, away * _COUNTS)])


class PoissonRoots(Roots):
    """The square roots of Poisson counts."""

    def of(self, counts: Any, sizes: Any) -> Array:
        return np.sqrt(counts + ANSCOMBE)

    def moments(self, rate: Any, sizes: Any) -> Array:
        expected = np.asarray(rate * sizes)
        summed = _summed(Poisson(expected[..., None]).pmf(_COUNTS), self.of(_COUNTS, 1))
        limits = np.broadcast_arrays(self.of(expected - 0.25, 1), 0.25, np.sqrt(expected) / 2)
        return np.where(expected > _LARGE, limits, summed)

    def rates(self, roots: Array) -> Array:
        return np.maximum(np.square(np.maximum(roots, 0)) - ANSCOMBE, 0) / self.size

    def level(self, root: StudentT, scatter: Array) -> Gamma:
        loc = np.maximum(root.loc, math.sqrt(ANSCOMBE))
        # Among rare counts a root moves with its variance too, which doubles the slope of the square near 0.
        sd = 2 * np.maximum(loc, 1) * root.scale
        mean = np.maximum(np.square(loc) + scatter - ANSCOMBE, sd / 2)
        return Gamma(np.square(mean / sd), self.size * mean / np.square(sd))

    def shift(self, before: Gamma, after: Gamma) -> BetaPrime:
        return BetaPrime(after.alpha, before.alpha, before.rate / after.rate)


class BinomialRoots(Roots):
    """The arcsines of the square roots of proportions, scaled to match the roots of rare counts."""

    def of(self, counts: Any, sizes: Any) -> Array:
        return np.sqrt(sizes + 0.5) * np.arctan2(
            np.sqrt(counts + ANSCOMBE), np.sqrt(sizes - counts + ANSCOMBE)
        )

    def moments(self, rate: Any, sizes: Any) -> Array:
        # The rarer outcome is counted, as the scale is symmetric.
        n, rarer = np.asarray(sizes)[..., None], np.minimum(rate, 1 - rate)
        chances = Binomial(n, np.asarray(rarer)[..., None]).pmf(_COUNTS)
        summed, expected = _summed(chances, self.of(np.minimum(_COUNTS, n), n)), rarer * sizes
        limits = self.of(expected - 0.25 + rarer / 2, sizes), 0.25, np.sqrt(expected * (1 - rarer)) / 2
        mean, *rest = np.where(expected > _LARGE, np.broadcast_arrays(*limits), summed)
        return np.array([np.where(rate > 0.5, np.sqrt(sizes + 0.5) * np.pi / 2 - mean, mean), *rest])

    def _angles(self, roots: Array) -> Array:
        return np.clip(roots / math.sqrt(self.size + 0.5), 0, np.pi / 2)

    def rates(self, roots: Array) -> Array:
        counts = np.square(np.sin(self._angles(roots))) * (self.size + 2 * ANSCOMBE) - ANSCOMBE
        return np.clip(counts / self.size, 0, 1)

    def level(self, root: StudentT, scatter: Array) -> Beta:
        n, angle = self.size, self._angles(root.loc)
        # The chord between the roots of two neighbouring counts, where the tangent would be too flat.
        slope = np.maximum(np.sin(2 * angle) * (n + 2 * ANSCOMBE) / math.sqrt(n + 0.5), 1 / self.resolution)
        sd = np.minimum(slope * root.scale / n, 0.25)
        mean = self.rates(root.loc) + np.cos(2 * angle) * scatter * (n + 2 * ANSCOMBE) / (n + 0.5) / n
        mean = np.clip(mean, sd / 2, 1 - sd / 2)
        total = mean * (1 - mean) / np.square(sd) - 1
        return Beta(mean * total, (1 - mean) * total)

    def shift(self, before: Beta, after: Beta) -> BetaDifference:
        return BetaDifference(after.alpha, after.beta, before.alpha, before.beta)

    def _inside(self, rate: Any, points: int) -> Any:
        return np.minimum(super()._inside(rate, points), 1 - 0.5 / points / self.size)

    def _grid(self, sizes: Array) -> Array:
        return np.unique(np.rint(super()._grid(sizes)))
