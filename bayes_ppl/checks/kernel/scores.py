"""Normal scores of any quantities, by their ranks in a reference sample."""

from __future__ import annotations

import numpy as np
from scipy import special

from bayes_ppl.core.inputs import Array

#: Further apart in the tails, where few draws lie between two levels, so that the map's slope is steady.
_LEVELS = special.ndtr(np.r_[-2.7, -2.25, np.linspace(-2, 2, 17), 2.25, 2.7])
#: Values closer than this, relative to their size, differ only by rounding and count as ties.
_ROUNDING = 1e-11
#: So do values closer than this, between which the slope of the map would overflow.
_LEAST_GAP = 1e-300


class NormalScores:
    """For each column, a fixed, bounded and increasing map. It is linear between reference quantiles.

    Ties share their middle rank. A column that does not vary scores 0, and so does NaN.
    """

    def __init__(self, reference: Array) -> None:
        self._knots = [_knots(column) for column in np.sort(reference.T, axis=1)]
        self.varies = np.array([len(x) > 1 for x, _ in self._knots], dtype=bool)

    def __call__(self, table: Array, known: tuple[Array, Array] | None = None) -> Array:
        """Return the scores of ``table``. A column that it shares with a ``known`` table keeps its scores."""
        scores = np.zeros(table.shape, order="F") if known is None else known[1].copy(order="F")
        wanted = self.varies if known is None else self.varies & (table != known[0]).any(axis=0)
        for column in np.flatnonzero(wanted).tolist():
            scores[:, column] = self.of(column, table[:, column])
        scores[np.isnan(scores)] = 0
        return scores

    def of(self, column: int, values: Array) -> Array:
        """Return the scores of ``values`` of one column."""
        return np.interp(values, *self._knots[column])

    def inverse(self, column: int, scores: Array) -> Array:
        """Return the values of one column that have these ``scores``."""
        return np.interp(scores, *self._knots[column][::-1])


def _knots(ordered: Array) -> tuple[Array, Array]:
    ordered = ordered[np.isfinite(ordered)]
    if not len(ordered):
        return ordered, ordered
    x = ordered[np.r_[0, (_LEVELS * len(ordered)).astype(int), -1]]
    x = x[np.r_[True, np.diff(x) > 2 * _ROUNDING * np.abs(x[1:]) + _LEAST_GAP]]
    slack = _ROUNDING * np.abs(x)
    ranks = np.searchsorted(ordered, x - slack) + np.searchsorted(ordered, x + slack, side="right")
    return x, special.ndtri(ranks / (2 * len(ordered)))
