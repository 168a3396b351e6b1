"""Segments that are flat, straight or bent, under AR(1) noise: a conjugate regression in each.

A segment's first point has the stationary variance, and each later one is whitened by the one before. With
the prior as extra rows, the cross-products of the columns (1, t, ..., x) add up over points, and one
elimination gives the evidence of every degree. Times and values are always measured from a point of the
segment itself, so a far larger level elsewhere cancels no digits.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement, pairwise
from typing import Any

import numpy as np

from bayes_ppl.core.inputs import Array
from bayes_ppl.distributions.continuous import InverseGamma, Normal, StudentT
from bayes_ppl.models.change_point.rivals.priors import STEEPNESS, Noise, Reading, design
from bayes_ppl.models.change_point.splits import BLOCK
from bayes_ppl.numerics.special import LOG_2PI, log_rising


def cross_products(columns: Sequence[Any]) -> Array:
    """Return the upper triangle of the cross-products of ``columns``, row by row along a new first axis."""
    pairs = list(combinations_with_replacement(columns, 2))
    products = np.empty((len(pairs), *np.broadcast_shapes(*map(np.shape, columns))))
    for i, (a, b) in enumerate(pairs):
        np.multiply(a, b, out=products[i, ...])
    return products


@dataclass(frozen=True, eq=False)
class Fit:
    """The regressions of some segments of ``n`` points. Lists have an entry for each term of the curve.

    Given the higher ones, coefficient ``i`` has precision ``pivots[i] / variance``. Its mean is the last of
    ``ratios[i]``, less the others times those coefficients. ``misfits[i]`` is what degree ``i`` leaves.
    """

    noise: Noise
    n: Any
    pivots: list[Array]
    ratios: list[list[Array]]
    misfits: list[Array]
    #: The time and the value from which the columns were measured.
    origin: tuple[Any, Any]

    @classmethod
    def of(cls, noise: Noise, n: Any, products: Sequence[Array], origin: tuple[Any, Any] = (0, 0)) -> Fit:
        """Eliminate one coefficient after another from cross-products that include the prior's."""
        fit, rest = cls(noise, n, [], [], [], origin), list(products)
        while (width := math.isqrt(2 * len(rest))) > 1:
            pivot, *row = rest[:width]
            # Rounding must not take away the prior's share, which is all that a segment too short has.
            pivot = np.maximum(pivot, noise.count / STEEPNESS**2) if fit.pivots else pivot
            ratios = [entry / pivot for entry in row]
            pairs = combinations_with_replacement(range(width - 1), 2)
            rest = [entry - row[i] * ratios[j] for entry, (i, j) in zip(rest[width:], pairs, strict=True)]
            fit.pivots.append(pivot)
            fit.ratios.append(ratios)
            fit.misfits.append(np.maximum(rest[-1], 0))
        return fit

    def at(self, index: Array) -> Fit:
        """Return the fits of the segments that ``index`` selects."""

        def chosen(arrays: Sequence[Any]) -> Any:
            return [each[index] if np.ndim(each) else each for each in arrays]

        ratios = [chosen(row) for row in self.ratios]
        origin = tuple(chosen(self.origin))
        return Fit(self.noise, self.n[index], chosen(self.pivots), ratios, chosen(self.misfits), origin)

    def fitness(self, n: Any, misfit: Array) -> Array:
        """Return the log of the part of the evidence that a sum of squares over ``n`` points decides."""
        return np.log1p(misfit * (0.5 / self.noise.scale)) * (-0.5 * n - self.noise.shape)

    def occam(self, degree: int) -> Array:
        """Return the log of the factor by which the data narrow the coefficients up to ``degree``."""
        log_priors = (degree + 1) * np.log(self.noise.count) - 2 * degree * math.log(STEEPNESS)
        return -0.5 * sum(map(np.log, self.pivots[: degree + 1]), start=-log_priors)

    def misfit(self, degree: Any) -> Array:
        """Return the sum of squares that each segment's ``degree`` leaves."""
        return np.choose(degree, self.misfits) if np.ndim(degree) else self.misfits[degree]

    def variance(self, degree: Any) -> InverseGamma:
        """Return the posterior of each segment's own variance."""
        return InverseGamma(self.noise.shape + self.n / 2, self.noise.scale + self.misfit(degree) / 2)

    def level(self, time: Any, degree: Any, variance: InverseGamma) -> StudentT:
        """Return the posterior of each segment's curve at ``time``, given that of its ``variance``."""
        loc, spread = self.origin[1], 0.0
        weights = design(time, self.origin[0], len(self.pivots) - 1)
        for power, (pivot, ratios) in enumerate(zip(self.pivots, self.ratios, strict=True)):
            weight = np.where(power <= degree, weights[0], 0)
            loc, spread = loc + weight * ratios[-1], spread + weight**2 / pivot
            weights = [later - weight * ratio for later, ratio in zip(weights[1:], ratios, strict=False)]
        return StudentT(2 * variance.alpha + 0 * loc, loc, np.sqrt(spread * variance.scale / variance.alpha))

    def coefficient(self, power: int, higher: Sequence[Array], degree: Any, variance: Any) -> Normal:
        """Return the posterior of a coefficient given the ``higher`` ones; past ``degree``, its prior."""
        *others, loc = self.ratios[power]
        for later, (ratio, value) in enumerate(zip(others, higher, strict=True), power + 1):
            loc = loc - np.where(later <= degree, ratio * value, 0)
        used = power <= degree
        precision = np.where(used, self.pivots[power], self.noise.count / STEEPNESS**2)
        return Normal(
            np.where(used, loc, 0) + (0 if power else self.origin[1]), np.sqrt(variance / precision)
        )


class Lines:
    """The segments of one reading of a series, under one noise. Scores lack ``constant``."""

    def __init__(self, reading: Reading, noise: Noise) -> None:
        self.reading, self.noise, self.size = reading, noise, reading.values.size
        self.t, self.x = reading.clock, reading.values
        gaps = np.diff(reading.positions, prepend=reading.positions[0] - 1)
        # Each point's correlation with the one before, across any rows that are missing.
        self._r = np.where(gaps > 1, 0.0, noise.correlation)
        self._r[gaps > 1] = noise.correlation ** gaps[gaps > 1]
        self._r[0] = 0
        self._root_weights = np.broadcast_to(
            1.0 if reading.weights is None else np.sqrt(reading.weights), self.size
        )
        whitening = 1 / np.sqrt(1 - noise.explained * np.square(self._r))
        self._gain = whitening * self._root_weights
        #: What a point loses in log density by starting a segment, where nothing predicts it.
        self.restart = np.log(whitening)
        self.constant = float(np.log(self._gain).sum()) - self.size * (LOG_2PI + math.log(noise.scale)) / 2

    def _columns(self, at: Any, anchor: Any, degree: int) -> list[Any]:
        return [*design(self.t[at], self.t[anchor], degree), self.x[at] - self.x[anchor]]

    def _whitened(self, at: Array, anchor: Any) -> Array:
        """Return the cross-products of the points ``at``, each of which follows another in its segment."""
        r, gain = self._r[at], self._gain[at]
        pairs = zip(self._columns(at, anchor, 1), self._columns(at - 1, anchor, 1), strict=True)
        return cross_products([(now - r * before) * gain for now, before in pairs])

    def _opening(self, at: Any, anchor: Any, degree: int = 1) -> Array:
        """Return the cross-products of the prior and the first point of segments that start ``at``.

        For a curve, the anchor must be that point.
        """
        *terms, x = self._columns(at, anchor, degree)
        mean = self.reading.mean - self.x[anchor]
        products = self.noise.count * cross_products([*terms, mean + 0 * x])
        products += np.square(self._root_weights[at]) * cross_products([*terms, x])
        for power in range(1, degree + 1):
            products[power * (2 * degree + 5 - power) // 2] += self.noise.count / STEEPNESS**2
        return products

    def score(self, fit: Fit, degree: int) -> Array:
        """Return the score of segments that each have their own variance, but for the first point's gain."""
        rising = log_rising(self.noise.shape, fit.n / 2)
        return fit.fitness(fit.n, fit.misfits[degree]) + fit.occam(degree) + rising

    def fit(self, starts: Array, degree: int) -> Fit:
        """Return the regressions of the consecutive segments that begin at ``starts``, the first at 0."""
        n, origin = np.diff(starts, append=self.size), (self.t[starts], self.x[starts])
        return Fit.of(self.noise, n, list(self.products(starts, degree)), origin)

    def products(self, starts: Array, degree: int) -> Array:
        """Return the cross-products of those segments, each measured from its first point."""
        products, upper = self._opening(starts, starts, degree), np.triu_indices(degree + 2)
        for i, (start, stop) in enumerate(pairwise([*starts.tolist(), self.size])):
            for low in range(start + 1, stop, BLOCK):
                at = slice(low, min(low + BLOCK, stop))
                rows = np.array(np.broadcast_arrays(*self._columns(slice(low - 1, at.stop), start, degree)))
                whitened = (rows[:, 1:] - self._r[at] * rows[:, :-1]) * self._gain[at]
                products[:, i] += (whitened @ whitened.T)[upper]
        return products

    def _blocks(self) -> list[Array]:
        return [np.arange(low, min(low + BLOCK, self.size)) for low in range(1, self.size, BLOCK)]

    def splits(self) -> Iterator[tuple[Array, Fit, Fit]]:
        """Yield, a block at a time, the places where a second segment may begin, and the fit of each side."""
        blocks, last = self._blocks(), self.size - 1
        beyond = [np.zeros(6)]
        for at in blocks[:0:-1]:
            beyond.append(beyond[-1] + self._whitened(at, last).sum(axis=1))
        so_far = self._opening(0, 0)
        for at, rest in zip(blocks, beyond[::-1], strict=True):
            before = np.column_stack([so_far, self._whitened(at, 0)]).cumsum(axis=1)
            after = np.column_stack([rest, self._whitened(at[:0:-1], last)]).cumsum(axis=1)[:, ::-1]
            so_far = before[:, -1]
            yield (
                at,
                Fit.of(self.noise, at, list(before[:, :-1]), (self.t[0], self.x[0])),
                Fit.of(
                    self.noise,
                    self.size - at,
                    list(after + self._opening(at, last)),
                    (self.t[-1], self.x[-1]),
                ),
            )

    def split_scores(self, at: Array, before: Fit, after: Fit, degree: int, shared: bool) -> Array:
        """Return the score of each split, where the sides may share one variance."""
        restart = -self.restart[at]
        if not shared:
            return self.score(before, degree) + self.score(after, degree) + restart
        fitness = before.fitness(self.size, before.misfits[degree] + after.misfits[degree])
        rising = log_rising(self.noise.shape, self.size / 2)
        return fitness + before.occam(degree) + after.occam(degree) + restart + rising

    # The rest serves ``Recursion``. Open segments are columns of cross-products, measured from the first
    # point of the block at hand.

    @cached_property
    def _rising(self) -> Array:
        return log_rising(self.noise.shape, np.arange(self.size + 1) / 2)

    def _either(self, starts: Array, ends: Array, products: Sequence[Array]) -> Array:
        """Return ``either``, but for the whole series, which holds no change."""
        scores = self.either(starts, ends, products)
        if starts[0] == 0 and ends[-1, 0] == self.size:
            scores[-1, 0] = -np.inf
        return scores

    def either(self, starts: Array, ends: Array, products: Sequence[Array]) -> Array:
        """Return the score of segments that may be flat or sloped."""
        n, noise = np.maximum(ends - starts, 0), self.noise
        fit, power = Fit.of(noise, n, products), -0.5 * n - noise.shape
        flat, sloped = (np.log1p(misfit * (0.5 / noise.scale)) * power for misfit in fit.misfits)
        odds = noise.sloped / (1 - noise.sloped) * np.sqrt(noise.count) / STEEPNESS
        # A slope fits at least as well, so this cannot overflow. It takes half the logarithms of logaddexp.
        flat -= sloped
        scores = np.exp(np.maximum(flat, -600, out=flat), out=flat)
        scores += odds / np.sqrt(fit.pivots[1])
        scores /= np.sqrt(fit.pivots[0])
        np.log(scores, out=scores)
        scores += sloped
        scores += self._rising.take(n)
        scores += math.log1p(-noise.sloped) + np.log(noise.count) / 2 - self.restart[starts]
        return scores

    def none_open(self) -> Array:
        return np.zeros((6, 0))

    def within(self, low: int, high: int) -> tuple[tuple[Array, Array], Array]:
        at = np.arange(low, high)
        products = self._whitened(at[:, None], at) * np.tri(at.size, k=-1)
        products[:, at - low, at - low] = self._opening(at, at)
        products = products.cumsum(axis=1)
        # Above the diagonal there is no segment, but the arithmetic must still go through.
        products[0] += np.tri(at.size, k=-1).T
        scores = np.where(np.tri(at.size), self._either(at, at[:, None] + 1, list(products)), -np.inf)
        return (self._whitened(at, low).cumsum(axis=1), products[:, -1]), scores

    def across(self, low: int, starts: Array, open_: Array, inner: tuple[Array, Array], rows: slice) -> Array:
        added = inner[0][:, rows, None]
        ends = low + rows.start + 1 + np.arange(added.shape[1])[:, None]
        return self._either(starts, ends, [old + new for old, new in zip(open_, added, strict=True)])

    def ceiling(
        self, low: int, starts: Array, open_: Array, inner: tuple[Array, Array]
    ) -> tuple[Array, Array] | None:
        """More points can lower neither a misfit nor a pivot, and what is left is convex in their number."""
        size = inner[0].shape[1]
        ends = self.either(starts, np.array([[low], [low + size]]), list(open_))
        return ends, np.arange(1, size + 1) / size

    def carried(self, low: int, high: int, open_: Array, inner: tuple[Array, Array], kept: Array) -> Array:
        anchors = np.append(np.full(open_.shape[1], low), np.arange(low, high))[kept]
        w, wt, wx, tt, tx, xx = np.hstack([open_ + inner[0][:, -1:], inner[1]])[:, kept]
        _, t, x = self._columns(anchors, min(high, self.size - 1), 1)
        moved = [tt + t * (2 * wt + t * w), tx + t * wx + x * (wt + t * w), xx + x * (2 * wx + x * w)]
        return np.array([w, wt + t * w, wx + x * w, *moved])
