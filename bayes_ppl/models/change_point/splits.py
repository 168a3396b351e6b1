"""Every way to cut a series in two, enumerated in time and memory proportional to its length."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from bayes_ppl.core.inputs import Array
from bayes_ppl.models.change_point.segments import Segments, Stats, part_of

#: Points handled at once: few enough that the temporaries stay in the processor's cache.
BLOCK = 1 << 13
_UP, _DOWN = np.arange(BLOCK + 1.0), np.arange(BLOCK, -1.0, -1)


class _Running:
    """The statistics of ever longer stretches from one end, a block at a time; ``step`` is -1 from the last.

    Sums are taken about the end point, which belongs to every stretch, so a far larger level or spread
    elsewhere in the series cancels no digits.
    """

    def __init__(self, blocks: list[Array], step: int, origin: float, squares: bool) -> None:
        self.blocks, self.step, self.origin, self.squares = blocks, step, origin, squares
        self.anchor = blocks[::step][0][::step][0] if blocks[0].size else origin
        sums = np.zeros((len(blocks) + 1, 3))
        for i, block in enumerate(blocks[::step], 1):
            shifted = block - self.anchor
            sums[i] = block.size, shifted.sum(), shifted @ shifted if squares else 0
        totals = np.cumsum(sums, axis=0)
        self.carried = totals[:-1][::step]
        self.overall = self.anchor - origin + totals[-1, 1] / max(totals[-1, 0], 1)

    def _accumulated(self, values: Array, carried: float) -> Array:
        totals = np.empty(values.size + 1)
        along = totals[:: self.step]
        along[0] = 0
        np.cumsum(values[:: self.step], out=along[1:])
        totals += carried
        return totals

    def through(self, i: int, centre: float) -> Stats:
        """Return the statistics up to each boundary of block ``i``, its two edges included, in time order.

        Unless true sums of squares were asked for, each lacks the sum of ``(x - centre) ** 2``.
        """
        count, first, second = self.carried[i]
        shifted = self.blocks[i] - self.anchor
        n = (_UP[: shifted.size + 1] if self.step > 0 else _DOWN[-shifted.size - 1 :]) + count
        total = self._accumulated(shifted, first)
        mean = total / (n if count else np.maximum(n, 1))
        if self.squares:
            squares = np.maximum(self._accumulated(np.square(shifted), second) - total * mean, 0)
        mean += self.anchor - self.origin
        return Stats(n, mean, squares if self.squares else np.square(mean - centre) * -n)


class _Sized:
    """As ``_Running``, for counts that each have a size. Sums of those cancel no digits."""

    overall = 0.0

    def __init__(self, x: Array, sizes: Array, step: int) -> None:
        self.totals = np.cumulative_sum([sizes[::step], x[::step]], axis=1, include_initial=True)[:, ::step]

    def through(self, i: int, centre: float) -> Stats:
        n, total = self.totals[:, i * BLOCK : (i + 1) * BLOCK + 1]
        return Stats(n, total / np.where(n, n, 1), np.zeros(n.size))


class Splits:
    """The splits of ``x``, which has no missing value: split ``j`` has ``j`` points before it, from 0 up."""

    def __init__(self, x: Array, segments: Segments, sizes: Array | None = None) -> None:
        self.x, self.segments, self.sizes = x, segments, sizes
        self._edges = [*range(0, max(x.size, 1), BLOCK), x.size]
        blocks = [x[start:stop] for start, stop in pairwise(self._edges)]
        self._forwards, self._backwards = (
            _Running(blocks, step, segments.origin, segments.needs_squares)
            if sizes is None
            else _Sized(x, sizes, step)
            for step in (1, -1)
        )

    def _block(self, i: int) -> tuple[Stats, Stats]:
        centre = self._forwards.overall
        return self._forwards.through(i, centre), self._backwards.through(i, centre)

    def part(self, rows: slice) -> Splits:
        """Return the splits of some of the points."""
        return Splits(self.x[rows], self.segments, part_of(self.sizes, rows))

    def scores(self) -> Array:
        """Return the log evidence of each split, up to one constant."""
        scores = np.empty(self.x.size + 1)
        for i, (start, stop) in enumerate(pairwise(self._edges)):
            scores[start : stop + 1] = self.segments.split_score(*self._block(i))
        return scores

    def log_evidence(self, split: int) -> float:
        """Return the log evidence of one split, all constants included."""
        return self.segments.log_evidence(self.x, split, self.sizes)

    def sides(self, splits: Array) -> tuple[Stats, Stats]:
        """Return the statistics before and after each of ``splits``."""
        shape, splits = np.shape(splits), np.ravel(splits)
        order = np.argsort(splits, kind="stable")
        ordered = splits[order]
        cuts = [*np.searchsorted(ordered, self._edges[:-1]), len(splits)]
        found = np.empty((2, 3, len(splits)))
        for i, (low, high) in enumerate(pairwise(cuts)):
            if high > low:
                inside = ordered[low:high] - self._edges[i]
                for side, stats in zip(found, self._block(i), strict=True):
                    side[:, order[low:high]] = stats.at(inside)
        return Stats(*found[0].reshape(3, *shape)), Stats(*found[1].reshape(3, *shape))
