"""Weighted means and sums of squares by class, free of cancellation and able to merge."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayes_ppl.core.inputs import LARGEST_NUMBER, Array
from bayes_ppl.naive_bayes.blocks import (
    FEWEST_ROWS,
    Matrix,
    is_sparse,
    with_cells,
    without_duplicates,
)
from bayes_ppl.naive_bayes.cells import missing_cells
from bayes_ppl.naive_bayes.ends import Ends, ends
from bayes_ppl.naive_bayes.labelled import Labelled, remainder

#: A pass is repeated about a better centre if it would lose more than this factor of precision.
CANCELLATION = 1e3
PASSES = 5


def share(part: Array, whole: Array) -> Array:
    """Return ``part / whole``, or 0 where there is no whole."""
    return part / np.where(whole > 0, whole, np.inf)


@dataclass(frozen=True)
class Moments:
    """By class and feature: the weight of the observed cells, their mean, and their squares about it.

    The ``ends`` are known at least for each feature in which some class is constant or absent.
    """

    count: Array
    mean: Array
    squares: Array
    ends: Ends

    def __add__(self, other: Moments) -> Moments:
        """Merge by the update of Chan, Golub and LeVeque."""
        count = self.count + other.count
        gap, pull = other.mean - self.mean, share(other.count, count)
        mean = np.where(self.count > 0, self.mean + gap * pull, other.mean)
        squares = self.squares + other.squares + gap * pull * gap * self.count
        return Moments(count, mean, squares, self.ends + other.ends)

    def select(self, columns: Array) -> Moments:
        """Return the moments of some features."""
        kept = Ends(self.ends.least[:, columns], self.ends.weight[:, columns])
        return Moments(self.count[:, columns], self.mean[:, columns], self.squares[:, columns], kept)

    @cached_property
    def rounding(self) -> Array:
        """By feature, the largest variance that rounding errors alone could make."""
        return 1e-20 * self.pooled[1] + (1e-14 * np.abs(self.mean).max(axis=0, initial=0)) ** 2

    @cached_property
    def pooled(self) -> tuple[Array, Array]:
        """Each feature's mean and variance over all classes. A constant's variance is exactly 0."""
        total = self.count.sum(axis=0)
        anchor = self.mean.max(axis=0, where=self.count == self.count.max(axis=0), initial=-np.inf)
        mean = anchor + share((self.count * (self.mean - anchor)).sum(axis=0), total)
        return mean, share((self.squares + self.count * (self.mean - mean) ** 2).sum(axis=0), total)


def _dense_pass(X: Array, rows: Labelled, centre: Array) -> tuple[Array, Array, Array]:
    def total(block: Array, where: Array, weights: Array, missing: Array | None = None) -> list[Array]:
        gaps = block.astype(np.float64, copy=False)
        gaps -= centre[rows.codes[where[0]]]
        if missing is not None:
            gaps[missing] = 0
        sums = [weights @ gaps, weights @ np.square(gaps, out=gaps)]
        if missing is not None:
            return [*sums, weights @ missing]
        # A bad cell shows in its column's sum, unless a weight hides it.
        if not (sums[1] if rows.weights is None else gaps).max(initial=0) <= LARGEST_NUMBER:
            block = X[where]
            if (missing := missing_cells(block, where, signed=True)) is not None:
                return total(block, where, weights, missing)
        return sums

    with np.errstate(over="ignore", invalid="ignore"):
        gaps, squares, *missing = rows.by_class(X, total)
    return gaps, squares, missing[0] if missing else np.zeros_like(gaps)


def _sparse_pass(X: Matrix, rows: Labelled, centre: Array) -> tuple[Array, Array, Array]:
    def read(block: Matrix, where: Any) -> list[Matrix]:
        block = without_duplicates(block)
        missing = missing_cells(block, where, signed=True)
        gaps = block.data - centre[np.repeat(rows.codes[where], np.diff(block.indptr)), block.indices]
        if missing is not None:
            gaps[missing] = 0
        parts = [gaps, gaps * gaps, np.ones(len(gaps))] + ([] if missing is None else [missing * 1.0])
        return [with_cells(block, part) for part in parts]

    gaps, squares, stored, *missing = rows.sums(X, read)
    zeros = remainder(rows.totals()[:, None], stored)
    return gaps - zeros * centre, squares + zeros * centre**2, missing[0] if missing else np.zeros_like(gaps)


def moments(X: Matrix, rows: Labelled) -> Moments:
    """Return the moments of each class, usually in one pass about its first row."""
    if is_sparse(X):
        centre = np.zeros((rows.classes, X.shape[1]))
    else:
        centre = X[[each[0] if len(each) else 0 for each in rows.members]].astype(np.float64, copy=False)
        if (odd := ~(np.abs(centre) <= LARGEST_NUMBER)).any():
            other = np.fmin.reduce(X[:FEWEST_ROWS], dtype=np.float64)
            centre = np.where(odd, np.where(np.abs(other) <= LARGEST_NUMBER, other, 0), centre)
    totals = rows.totals()[:, None]
    for _ in range(PASSES):
        gaps, squares, missing = (_sparse_pass if is_sparse(X) else _dense_pass)(X, rows, centre)
        count = remainder(totals, missing)
        shift = share(gaps, count)
        squares = np.maximum(squares - (lost := shift * gaps), 0)
        centre = centre + shift
        if (lost <= CANCELLATION * squares).all():
            break
    tally = Moments(count, np.where(count > 0, centre, 0), squares, Ends.unknown(X.shape[1]))
    # A class that varies here cannot become constant with more rows, so most tables need no further pass.
    flat = np.flatnonzero((squares <= tally.rounding * count).any(axis=0))
    return replace(tally, ends=ends(X, rows, flat)) if flat.size else tally
