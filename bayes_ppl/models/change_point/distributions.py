"""Distributions that describe changes: which gaps hold one, a level for each start, a shift in a rate."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from bayes_ppl.core import inputs
from bayes_ppl.core.distribution import Discrete, Distribution, Shape
from bayes_ppl.core.inputs import Array
from bayes_ppl.distributions.continuous import Beta
from bayes_ppl.distributions.discrete import Binomial
from bayes_ppl.distributions.multivariate import Multivariate
from bayes_ppl.models.change_point.recursion import Recursion
from bayes_ppl.models.change_point.segments import Stats
from bayes_ppl.numerics.roots import find_root

#: The trapezoid rule on normal scores.
_SCORES = np.linspace(-5, 5, 41)
_WEIGHTS = special.softmax(-np.square(_SCORES) / 2)


def by_start(cells: Stats, change: Array) -> Stats:
    """Return, for each row of ``change`` and each time, the segment that starts then; empty if none does."""
    starts = np.column_stack([np.ones(len(change), dtype=bool), change == 1])
    firsts = np.flatnonzero(starts)
    lengths = np.diff(firsts, append=starts.size)
    weights, values = np.tile(cells.n, len(change)), np.tile(cells.mean, len(change))
    shifted = values - np.repeat(values[firsts], lengths)
    n = np.add.reduceat(weights, firsts)
    mean = np.add.reduceat(weights * shifted, firsts) / np.maximum(n, 1e-300)
    squares = np.add.reduceat(weights * np.square(shifted - np.repeat(mean, lengths)), firsts)
    table = np.zeros((3, *starts.shape))
    table[:, starts] = n, values[firsts] + mean, squares
    return Stats(*table)


class Bernoulli(Binomial):
    """A Binomial of one trial, whose quantiles need no search."""

    def cdf(self, x: Any) -> Any:
        return np.where(np.less(x, 0), 0.0, np.where(np.less(x, 1), 1 - self.rate, 1.0))[()]

    def ppf(self, q: Any) -> Any:
        valid = np.greater_equal(q, 0) & np.less_equal(q, 1)
        return np.where(valid, np.greater(q, 1 - self.rate) | np.equal(q, 1), np.nan)[()]

    def hdi(self, confidence: float = 0.95) -> tuple[Any, Any]:
        alone = np.maximum(self.rate, 1 - self.rate) >= inputs.probability("confidence", confidence)
        return np.where(alone, self.mode(), 0), np.where(alone, self.mode(), 1)


class BetaDifference(Distribution):
    """A Beta(alpha, beta) variable less an independent Beta(other_alpha, other_beta).

    Its CDF averages that of the wider over the quantiles of the narrower, and is right to 1e-3 or better.
    """

    alpha: Any
    beta: Any
    other_alpha: Any
    other_beta: Any

    @cached_property
    def _both(self) -> tuple[Beta, Beta]:
        return Beta(self.alpha, self.beta), Beta(self.other_alpha, self.other_beta)

    @cached_property
    def _rule(self) -> tuple[Beta, Array, Array]:
        """The wider variable, its sign in the difference, and the narrower's quantiles along a last axis."""
        first = np.asarray(self._both[0].var() > self._both[1].var())[..., None]
        a, b, c, d = (np.asarray(each)[..., None] for each in self.parameters().values())
        narrower = Beta(np.where(first, c, a), np.where(first, d, b))
        wider = Beta(np.where(first, a, c), np.where(first, b, d))
        return wider, np.where(first, 1, -1), narrower.ppf(special.ndtr(_SCORES))

    def support(self) -> tuple[Any, Any]:
        return -1.0, 1.0

    def cdf(self, x: Any) -> Any:
        wider, sign, nodes = self._rule
        return np.clip(
            ((1 - sign) / 2 + sign * wider.cdf(nodes + sign * np.asarray(x)[..., None])) @ _WEIGHTS, 0, 1
        )

    @np.errstate(divide="ignore")
    def logpdf(self, x: Any) -> Any:
        wider, sign, nodes = self._rule
        return np.log(wider.pdf(nodes + sign * np.asarray(x)[..., None]) @ _WEIGHTS)

    def ppf(self, q: Any) -> Any:
        # Cantelli's inequality bounds a quantile.
        inner = np.clip(q, 1e-300, 1 - 1e-16)
        low, high = (
            self.mean() + sign * self.std() * (inner / (1 - inner)) ** (sign / 2) for sign in (-1, 1)
        )
        found = find_root(lambda x: self.cdf(x) - q, np.maximum(low, -1), np.minimum(high, 1), 1e-10)
        return np.select([np.equal(q, 0), np.equal(q, 1)], [-1.0, 1.0], found)[()]

    def mean(self) -> Any:
        return self._both[0].mean() - self._both[1].mean()

    def var(self) -> Any:
        return self._both[0].var() + self._both[1].var()

    def mode(self) -> Any:
        points = self.mean() + np.multiply.outer(np.linspace(-2, 2, 201), self.std())
        return np.take_along_axis(points, self.logpdf(points).argmax(axis=0)[None], axis=0)[0]

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        return self._both[0].draw(rng, shape) - self._both[1].draw(rng, shape)


class Segmentation(Multivariate, Discrete):
    """The joint posterior of a 0 or 1 for each gap between points, where 1 is a change."""

    recursion: Recursion
    #: Takes rows of changes, and returns the score of the segment that starts at each time.
    scores: Callable[[Array], Array]

    @property
    def shape(self) -> Shape:
        return (self.recursion.size - 1,)

    def marginal(self) -> Bernoulli:
        return Bernoulli(1, self.recursion.smoothed[0])

    def logpdf(self, x: Any) -> Any:
        recursion, rows = self.recursion, np.reshape(x, (-1, *self.shape))
        scores = self.scores(rows).sum(axis=1)
        value = scores + recursion.log_odds * (rows == 1).sum(axis=1) - recursion.log_total
        return np.where(((rows == 0) | (rows == 1)).all(axis=1), value, -np.inf).reshape(np.shape(x)[:-1])[()]

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        size = int(np.prod(shape[:-1]))
        advice = "segmentations() lists the changes alone, and takes more."
        inputs.within_limit({"draws": size, "points": self.recursion.size}, most=50_000_000, advice=advice)
        change = np.zeros((size, *self.shape), dtype=np.int64)
        draws, boundaries = self.recursion.draw(size, rng)
        change[draws, boundaries - 1] = 1
        return change.reshape(shape)

    def hdi(self, confidence: float = 0.95) -> tuple[Any, Any]:
        return self.marginal().hdi(confidence)

    def mode(self) -> Any:
        return np.isin(np.arange(1, self.recursion.size), self.recursion.best()).astype(np.int64)

    def __repr__(self) -> str:
        return f"Segmentation(of {self.recursion.size:,} points)"
