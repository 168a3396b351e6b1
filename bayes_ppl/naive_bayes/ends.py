"""The least and greatest value of each feature, and the weight of the rows that tie there."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayes_ppl.core.inputs import Array
from bayes_ppl.naive_bayes.blocks import Matrix, block_of, is_sparse, rows_of, spans, without_duplicates
from bayes_ppl.naive_bayes.labelled import Labelled, remainder

SIGNS = np.array([[1.0], [-1.0]])


@dataclass(frozen=True)
class Ends:
    """By feature, the least value of x and of -x, and the weight of the rows that hold it."""

    least: Array
    weight: Array

    @classmethod
    def unknown(cls, width: int) -> Ends:
        """Return the ends of no rows."""
        return cls(np.full((2, width), np.inf), np.zeros((2, width)))

    def __add__(self, other: Ends) -> Ends:
        least = np.minimum(self.least, other.least)
        return Ends(least, self.weight * (self.least == least) + other.weight * (other.least == least))


def _of_dense(block: Array, weights: Array) -> Ends:
    values = np.array([each.reduce(block, initial=np.nan) for each in (np.fmin, np.fmax)])
    weight = np.array([weights @ (block == each) for each in values])
    return Ends(np.fmin(SIGNS * values, np.inf), weight)


def _of_sparse(block: Matrix, weights: Array) -> Ends:
    width, columns, stored = block.shape[1], block.indices, weights[rows_of(block)]
    found = Ends.unknown(width)
    for cells, least, weight in zip(SIGNS * block.data, found.least, found.weight, strict=True):
        np.fmin.at(least, columns, cells)
        weight += np.bincount(columns, stored * (cells == least[columns]), width)
    zeros = np.tile(remainder(weights.sum(), np.bincount(columns, stored, width)), (2, 1))
    return found + Ends(np.where(zeros > 0, 0, np.inf), zeros)


def ends(X: Matrix, rows: Labelled, columns: Array) -> Ends:
    """Return the ends of some ``columns`` of ``X``; those of the others are left unknown."""
    whole, found = Ends.unknown(X.shape[1]), Ends.unknown(len(columns))
    for span in spans(X):
        weights = rows[span].row_weights()
        block = without_duplicates(block_of(X, span))[:, columns][weights > 0].astype(np.float64)
        found += (_of_sparse if is_sparse(X) else _of_dense)(block, weights[weights > 0])
    whole.least[:, columns], whole.weight[:, columns] = found.least, found.weight
    return whole
