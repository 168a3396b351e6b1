"""Draws pushed through exact CDFs, and the smooth functions of them that the draws test averages.

If the draws are right, each is uniform, whatever the tails of its variable. The orthonormal Legendre
polynomials of a uniform have mean 0 and variance 1, and they are bounded, so their averages settle fast.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import special

from bayes_ppl.checks.draws import rounding
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array
from bayes_ppl.distributions.empirical import Empirical

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(3)
#: Values nearer to zero than this are lost to underflow in one sampler or another.
_TINY = 1e-300
#: Normal scores stop at this tail, so that one wild draw does not swamp a sum.
_FARTHEST = 1e-6


@dataclass(frozen=True, eq=False)
class Spans:
    """The span of exact probability that each draw covers: ``(low, high)``, by (element, chain, draw).

    The two are equal for a continuous variable, unless rounding has merged many values into one float.
    """

    low: Array
    high: Array
    discrete: bool = False
    #: The Monte Carlo variance of the CDF, if it was estimated from draws.
    variance: float = 0.0
    #: A bound on the error of the CDF, if it is a numerical one.
    error: float = 0.0

    @property
    def floor(self) -> float:
        """What the CDF's error adds to the variance of an average. It moves one by up to 12 times itself."""
        return self.variance + (4 * self.error) ** 2

    def polynomials(self, degrees: int) -> Array:
        """Return the polynomials of degree 1 to ``degrees``, in single precision.

        For discrete draws these are expected scores under the randomised probability integral transform,
        which has the same mean without the added noise.
        """
        middle = self.low + self.high - 1
        if self.low is self.high:
            return _legendre(middle, degrees)
        half = self.high - self.low
        nodes = zip(_NODES.tolist(), _WEIGHTS.tolist(), strict=True)
        return reduce(
            np.add, (weight / 2 * _legendre(middle + node * half, degrees) for node, weight in nodes)
        )

    def wild(self, rare: float) -> Array:
        """Count each element's draws that are impossible, or further out than probability ``rare``."""
        out = (
            (self.high < rare - self.error)
            | (self.low > 1 - rare + self.error)
            | np.isnan(self.high)
            | ((self.discrete and self.error < rare) & (self.high == self.low))
        )
        return out.sum(axis=(1, 2)) * (not self.variance)

    def randomised(self, rng: np.random.Generator) -> Array:
        """Return a point drawn from each span."""
        if self.low is self.high:
            return self.low
        return self.low + rng.random(self.low.shape) * (self.high - self.low)

    def normal(self, rng: np.random.Generator) -> Array:
        """Return the normal score of a point drawn from each span."""
        return special.ndtri(np.clip(self.randomised(rng), _FARTHEST, 1 - _FARTHEST)).astype(np.float32)


def _legendre(t: Array, degrees: int) -> Array:
    t = t.astype(np.float32)
    square = t * t
    rows = [3**0.5 * t, 5**0.5 * (1.5 * square - 0.5)]
    if degrees > 2:
        rows += [7**0.5 * t * (2.5 * square - 1.5), 3 * ((4.375 * square - 3.75) * square + 0.375)]
    return np.stack(rows)


def by_element(flat: Array, chains: int) -> Array:
    """Rearrange (chain x draw, ...) as (element, chain, draw)."""
    return np.ascontiguousarray(flat.reshape(len(flat), -1).T).reshape(-1, chains, len(flat) // chains)


@np.errstate(all="ignore")
def spans(distribution: Distribution, x: Array, chains: int) -> Spans:
    """Push draws ``x`` of shape (chain x draw, ...), in their own precision, through the exact CDF."""
    wide = x.astype(float)
    variance = 1 / len(distribution.draws) if isinstance(distribution, Empirical) else 0.0
    if distribution.discrete or variance:
        ends = (by_element(cdf(wide), chains) for cdf in (distribution.cdf_below, distribution.cdf))
        discrete = distribution.discrete or (
            isinstance(distribution, Empirical) and distribution.draws.dtype.kind == "i"
        )
        return Spans(next(ends), next(ends), discrete, variance)
    step = np.maximum(np.abs(np.spacing(x if x.dtype.kind == "f" else wide)), _TINY).astype(float)
    lowest, highest = distribution.support()
    gap = np.minimum(np.abs(wide - lowest), np.abs(highest - wide))
    if (gap <= 1000 * step).any():
        # Draws that were written out as text may have been rounded onto the end of the support.
        if grid := rounding.detect(x):
            step = np.maximum(step, grid.step(x) / 2)
        return Spans(
            by_element(distribution.cdf(wide - step), chains),
            by_element(distribution.cdf(wide + step), chains),
        )
    return points(distribution.cdf(wide), chains)


def points(uniforms: Array, chains: int) -> Spans:
    """Return uniforms of shape (chain x draw, ...) as spans of no width."""
    arranged = by_element(uniforms, chains)
    return Spans(arranged, arranged)


@np.errstate(all="ignore")
def beyond_floats(distribution: Distribution) -> Array:
    """Return how much of each element lies nearer to an end of its support than floats resolve."""
    lost = np.zeros(distribution.shape)
    if distribution.discrete:
        return lost.ravel()
    low, high = (np.broadcast_to(end, distribution.shape).astype(float) for end in distribution.support())
    if np.isfinite(low).all():
        lost += distribution.cdf(low + np.maximum(np.abs(np.spacing(low)), _TINY))
    if np.isfinite(high).all():
        lost += distribution.sf(high - np.maximum(np.abs(np.spacing(high)), _TINY))
    return lost.ravel()
