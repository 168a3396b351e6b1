"""The distributions that describe many changes: which gaps hold one, and a level for each start."""

from __future__ import annotations

from typing import Any

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.distribution import Discrete, Shape
from bayes_ppl.core.inputs import Array
from bayes_ppl.distributions.discrete import Binomial
from bayes_ppl.distributions.multivariate import Multivariate
from bayes_ppl.models.change_point.recursion import Cells, Recursion
from bayes_ppl.models.change_point.segments import Stats


def by_start(cells: Stats, change: Array) -> Stats:
    """Return, for each row of ``change`` and each time, the segment that starts then; empty if none does."""
    starts = np.column_stack([np.ones(len(change), dtype=bool), change == 1])
    firsts = np.flatnonzero(starts)
    lengths = np.diff(firsts, append=starts.size)
    weights, values = np.tile(cells.n, len(change)), np.tile(cells.mean, len(change))
    shifted = values - np.repeat(values[firsts], lengths)
    n = np.add.reduceat(weights, firsts)
    mean = np.add.reduceat(weights * shifted, firsts) / np.maximum(n, 1)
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


class Segmentation(Multivariate, Discrete):
    """The joint posterior of a 0 or 1 for each gap between points, where 1 is a change."""

    recursion: Recursion
    scorer: Cells

    @property
    def shape(self) -> Shape:
        return (self.recursion.size - 1,)

    def marginal(self) -> Bernoulli:
        return Bernoulli(1, self.recursion.smoothed[0])

    def logpdf(self, x: Any) -> Any:
        recursion, rows = self.recursion, np.reshape(x, (-1, *self.shape))
        scores = self.scorer.family.score(by_start(self.scorer.cells, rows)).sum(axis=1)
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
