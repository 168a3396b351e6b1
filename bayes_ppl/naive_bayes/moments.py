"""Weighted means and sums of squares by class, free of cancellation and able to merge."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayes_ppl.core.inputs import LARGEST_NUMBER, Array
from bayes_ppl.naive_bayes.blocks import Matrix, is_sparse, spans, with_cells, without_duplicates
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

    def rounding(self) -> Array:
        """Return, by feature, the largest variance that rounding errors alone could make."""
        return 1e-20 * self.pooled()[1] + (1e-14 * np.abs(self.mean).max(axis=0, initial=0)) ** 2

    def pooled(self) -> tuple[Array, Array]:
        """Return each feature's mean and variance over all classes. A constant's variance is exactly 0."""
        total = self.count.sum(axis=0)
        anchor = np.take_along_axis(self.mean, self.count.argmax(axis=0)[None], axis=0)[0]
        mean = anchor + share((self.count * (self.mean - anchor)).sum(axis=0), total)
        return mean, share((self.squares + self.count * (self.mean - mean) ** 2).sum(axis=0), total)


def _dense_pass(X: Array, rows: Labelled, centre: Array) -> tuple[Array, Array, Array]:
    def read(block: Array, where: slice) -> list[Array]:
        gaps = centre.take(rows.codes[where], axis=0)
        np.subtract(block, gaps, out=gaps)
        squares = gaps * gaps
        if (
            squares.max(initial=0) <= LARGEST_NUMBER
            or (missing := missing_cells(block, where, signed=True)) is None
        ):
            return [gaps, squares]
        gaps[missing] = squares[missing] = 0
        return [gaps, squares, missing.astype(np.float64)]

    with np.errstate(over="ignore"):
        gaps, squares, *missing = rows.sums(X, read)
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
    """Return the moments of each class, usually in one pass about the mean of its first few rows."""
    centre = np.zeros((rows.classes, X.shape[1]))
    if not is_sparse(X):
        head = X[: min(16 * rows.classes, spans(X)[0].stop)]
        usable = np.abs(head) <= np.float64(LARGEST_NUMBER)
        classes, member = Labelled(rows.codes[: len(head)], None, rows.classes).members()
        centre[classes] = share(member @ np.where(usable, head, 0.0), member @ usable.astype(np.float64))
    totals = rows.totals()[:, None]
    for _ in range(PASSES):
        gaps, squares, missing = (_sparse_pass if is_sparse(X) else _dense_pass)(X, rows, centre)
        count = remainder(totals, missing)
        shift = share(gaps, count)
        squares = np.maximum(squares - shift * gaps, 0)
        centre = centre + shift
        if (shift * gaps <= CANCELLATION * squares).all():
            break
    tally = Moments(count, np.where(count > 0, centre, 0), squares, Ends.unknown(X.shape[1]))
    # A class that varies here cannot become constant with more rows, so most tables need no further pass.
    flat = np.flatnonzero((squares <= tally.rounding() * count).any(axis=0))
    return replace(tally, ends=ends(X, rows, flat))
