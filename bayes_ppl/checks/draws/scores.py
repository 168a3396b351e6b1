"""Draws pushed through exact CDFs, and the smooth functions of them that the draws test averages.

If the draws are right, each is uniform, whatever the tails of its variable. The orthonormal Legendre
polynomials of a uniform have mean 0 and variance 1, and they are bounded, so their averages settle fast.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from scipy import special

from bayes_ppl.checks.draws import mixing, rounding
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array
from bayes_ppl.distributions.empirical import Empirical

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(3)
#: Values nearer to zero than this are lost to underflow in one sampler or another.
_TINY = 1e-300
#: Normal scores stop at this tail, so that one wild draw does not swamp a sum.
_FARTHEST = 1e-6
#: A CDF is given about this many numbers at a time, as it may make many copies of them.
_BATCH = 1_000_000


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

    def blocks(self) -> Iterator[Spans]:
        """Yield views of a few elements each."""
        for low, high in zip(mixing.blocks(self.low), mixing.blocks(self.high), strict=True):
            yield replace(self, low=low, high=low if self.low is self.high else high)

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
        uniforms = (np.clip(block.randomised(rng), _FARTHEST, 1 - _FARTHEST) for block in self.blocks())
        return np.concatenate([special.ndtri(block).astype(np.float32) for block in uniforms])


def polynomials(each: Sequence[Spans], degrees: int) -> Array:
    """Return the polynomials of several variables' spans, by (degree, element, chain, draw)."""
    elements, start = sum(len(one.low) for one in each), 0
    found = np.empty((degrees, elements, *each[0].low.shape[1:]), np.float32)
    for block in (block for one in each for block in one.blocks()):
        found[:, start : start + len(block.low)] = block.polynomials(degrees)
        start += len(block.low)
    return found


def _legendre(t: Array, degrees: int) -> Array:
    t = t.astype(np.float32)
    square = t * t
    rows = [3**0.5 * t, 5**0.5 * (1.5 * square - 0.5)]
    if degrees > 2:
        rows += [7**0.5 * t * (2.5 * square - 1.5), 3 * ((4.375 * square - 3.75) * square + 0.375)]
    return np.stack(rows)


def by_element(flat: Array, chains: int) -> Array:
    """Rearrange (chain x draw, ...) as (element, chain, draw)."""
    return np.ascontiguousarray(view_by_element(flat, chains))


def view_by_element(flat: Array, chains: int) -> Array:
    """Return the same as a view, which takes no memory but is slower to work through."""
    return flat.reshape(chains, len(flat) // chains, -1).transpose(2, 0, 1)


@np.errstate(all="ignore")
def spans(distribution: Distribution | Callable[[slice], Distribution], x: Array, chains: int) -> Spans:
    """Push draws ``x`` of shape (chain x draw, ...), in their own precision, through the exact CDF.

    A distribution that differs from draw to draw is given as a function of some of their rows.
    """
    size = max(1, _BATCH // max(1, x[0].size))
    low = high = np.empty((x[0].size, chains, len(x) // chains))
    for rows in (slice(start, start + size) for start in range(0, len(x), size)):
        part = distribution if isinstance(distribution, Distribution) else distribution(rows)
        below, above = _ends(part, x[rows])
        low.reshape(len(low), -1)[:, rows] = below.reshape(len(below), -1).T
        high = low.copy() if above is not below and high is low else high
        if high is not low:
            high.reshape(len(low), -1)[:, rows] = above.reshape(len(above), -1).T
    if isinstance(part, Empirical):
        return Spans(low, high, part.discrete or part.draws.dtype.kind == "i", 1 / len(part.draws))
    return Spans(low, high, part.discrete)


def _ends(distribution: Distribution, x: Array) -> tuple[Array, Array]:
    wide = x.astype(float)
    if distribution.discrete or isinstance(distribution, Empirical):
        return distribution.cdf_below(wide), distribution.cdf(wide)
    if not _reaches(x, *distribution.support()):
        return (uniforms := distribution.cdf(wide)), uniforms
    # Draws that were written out as text may have been rounded onto or past the end of the support.
    step = np.maximum(_step(x), grid.step(x) / 2) if (grid := rounding.detect(x)) else _step(x)
    return distribution.cdf(wide - step), distribution.cdf(wide + step)


def _reaches(x: Array, low: Any, high: Any) -> bool:
    """Say whether any draw is beyond an end of its support, or within a thousand floats of it."""
    near = [1000 * _step(np.asarray(end, x.dtype if x.dtype.kind == "f" else float)) for end in (low, high)]
    return bool((x <= low + near[0]).any() or (x >= high - near[1]).any())


def _step(x: Array) -> Array:
    """Return the distance to the next float, in the precision of ``x``."""
    return np.maximum(np.abs(np.spacing(x if x.dtype.kind == "f" else x.astype(float))), _TINY).astype(float)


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
