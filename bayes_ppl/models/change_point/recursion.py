"""The sum over every way to cut a series into segments (Barry and Hartigan, 1992; Fearnhead, 2006).

Boundary ``t`` has ``t`` cells before it. ``forward[t]`` is the log evidence of those cells together with a
change at ``t``; it sums over where the last segment starts. Boundaries are taken a block at a time, so
that the work is done on whole matrices of segments. A start that provably adds nothing within a block is not
scored there, but stays open, as later points may bring it back.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Protocol

import numpy as np
from scipy import special

from bayes_ppl.core.inputs import Array
from bayes_ppl.models.change_point.segments import Segments, Stats, part_of
from bayes_ppl.models.change_point.splits import Splits

#: Segments scored at once: few enough to stay in the processor's cache.
_TILE = 1 << 14
#: Up to this many cells, scores are kept for the passes that follow the first: 16 MB at most.
_REMEMBERED = 2000
#: Relative weights are floored at exp(-100), as arithmetic on subnormal numbers is very slow.
_FLOOR = -100.0
#: A million terms, each this far below the log of a sum, do not move it by a rounding error.
_LOST = -51.0


def cells_of(x: Array, origin: float, sizes: Array | None = None) -> Stats:
    """Return one cell for each point. A missing point is an empty cell, placed at the next level seen."""
    present = ~np.isnan(x)
    n = present.astype(float) if sizes is None else np.where(present, sizes, 0)
    following = np.append(x[present] / n[present] - origin, 0)[np.cumsum(present) - present]
    return Stats(n, following, np.zeros(x.size))


def survivors(log_probabilities: Array, log_odds: float, most: int) -> Array:
    """Return which starts to keep: the ``most`` likeliest of those with over 1e-12 of the prior odds."""
    keep = log_probabilities >= min(log_odds, 0) + math.log(1e-12)
    if keep.sum() > most:
        keep[np.argpartition(log_probabilities, -most)[:-most]] = False
    return keep


class Scorer(Protocol):
    """The log evidence of every segment of a series, from statistics that it alone understands."""

    @property
    def size(self) -> int:
        """The number of cells."""

    def none_open(self) -> Any:
        """Return the statistics of no segment at all."""

    def within(self, low: int, high: int) -> tuple[Any, Array]:
        """Return the statistics of a block, and scores in which ``[j, i]`` runs from its cell i to cell j."""

    def across(self, low: int, starts: Array, open_: Any, inner: Any, rows: slice) -> Array:
        """Return the score of each open segment (column), run on to some ``rows`` of the block."""

    def ceiling(self, low: int, starts: Array, open_: Any, inner: Any) -> tuple[Array, Array] | None:
        """Return, if it is known, the most that each open segment can score: a line over the block's rows.

        It is given by its two ends, and by how far along it each row lies, from 0 to 1.
        """

    def carried(self, low: int, high: int, open_: Any, inner: Any, kept: Array) -> Any:
        """Return the ``kept`` segments open after the block: the old ones, then those begun in it."""


@dataclass(frozen=True, eq=False)
class Cells:
    """The ``Scorer`` of segments that each have one level, and independent noise."""

    cells: Stats
    family: Segments

    @property
    def size(self) -> int:
        return len(self.cells.n)

    def none_open(self) -> Stats:
        return Stats(*np.zeros((3, 0)))

    def within(self, low: int, high: int) -> tuple[Stats, Array]:
        cells = self.cells.at(slice(low, high))
        inside = np.tri(len(cells.n))
        weights, gaps = inside * cells.n[:, None], cells.mean[:, None] - cells.mean
        n, moment = weights.cumsum(axis=0), weights * gaps
        total = moment.cumsum(axis=0)
        mean = total / np.maximum(n, 1e-300)
        squares = (moment * gaps + inside * cells.squares[:, None]).cumsum(axis=0) - total * mean
        stats = Stats(n, mean + cells.mean, np.maximum(squares, 0))
        return stats, np.where(inside, self.family.score(stats), -np.inf)

    def across(self, low: int, starts: Array, open_: Stats, inner: Stats, rows: slice) -> Array:
        return self.family.score(open_.joined(inner.at((rows, slice(1)))))

    def ceiling(self, low: int, starts: Array, open_: Stats, inner: Stats) -> tuple[Array, Array] | None:
        added = inner.n[:, 0]
        ends = self.family.ceiling(open_, np.array([[0], [added[-1]]]))
        return None if ends is None else (ends, added / max(added[-1], 1))

    def carried(self, low: int, high: int, open_: Stats, inner: Stats, kept: Array) -> Stats:
        return Stats(*map(np.append, open_.joined(inner.at((-1, 0))), inner.at(-1))).at(kept)


class Direct(ABC):
    """A ``Scorer`` that can score any segment at once, and so carries nothing from block to block."""

    size: int

    @abstractmethod
    def scores(self, starts: Array, ends: Array) -> Array:
        """Return the score of the segments from ``starts`` up to ``ends``, which broadcast."""

    def none_open(self) -> Any:
        return None

    def within(self, low: int, high: int) -> tuple[Any, Array]:
        at = np.arange(low, high)
        return at + 1, np.where(np.tri(at.size), self.scores(at, np.maximum(at[:, None], at) + 1), -np.inf)

    def across(self, low: int, starts: Array, open_: Any, inner: Any, rows: slice) -> Array:
        return self.scores(starts, inner[rows, None])

    def ceiling(self, low: int, starts: Array, open_: Any, inner: Any) -> tuple[Array, Array] | None:
        return None

    def carried(self, low: int, high: int, open_: Any, inner: Any, kept: Array) -> Any:
        return None


@dataclass(frozen=True)
class _Block:
    """Boundaries ``low + 1`` to ``high``, and the segments still open at ``low``, from earlier ``starts``."""

    low: int
    high: int
    starts: Array
    open: Any

    def only(self, chosen: Array) -> _Block:
        """Return the block with some of its open segments."""
        some = self.open.at(chosen) if isinstance(self.open, Stats) else self.open.take(chosen, axis=-1)
        return _Block(self.low, self.high, self.starts[chosen], some)


class Recursion:
    """The posterior over segmentations, given the ``odds`` of a change at each boundary.

    With ``keep``, each block carries on only the ``survivors`` among its starts, and ``dropped`` adds up
    the filtered probability of the others. Everything is then exact for the segmentations that remain.
    """

    def __init__(self, scorer: Scorer, odds: float, *, keep: int | None = None) -> None:
        self.scorer, self.log_odds, self._keep = scorer, math.log(odds), keep
        # Once it has freed an array this large, glibc keeps the memory of smaller ones for the next tile.
        np.empty(64 * _TILE)
        self.size = size = scorer.size
        self.forward, self.dropped = np.zeros(size + 1), 0.0
        self._blocks: list[_Block] = []
        self._remembered: dict[int, tuple[_Block, Array, Iterable[tuple[slice, Array]]]] = {}
        starts, carried = np.zeros(0, dtype=np.intp), scorer.none_open()
        for low, high in pairwise([*range(0, size, 64 if size < 50_000 else 96), size]):
            block = _Block(low, high, starts, carried)
            self._blocks.append(block)
            inner, scores = scorer.within(low, high)
            last = self._advance(block, inner, scores)
            kept = survivors(last, self.log_odds, keep) if keep and high < size else np.full(len(last), True)
            self.dropped += float(np.exp(last[~kept]).sum())
            starts = np.append(starts, np.arange(low, high))[kept]
            carried = scorer.carried(low, high, carried, inner, kept)
        #: Where the last segment may start, its statistics from there, and the log probability of each.
        self.ending = starts, carried, last

    def _contenders(self, block: _Block, inner: Any, scores: Array, prefix: Array) -> _Block:
        """Return the block without the starts that are lost, at every end, beside a change just before it."""
        # Pruning has left none such, and among a few the search costs more than it saves.
        if self._keep or len(block.starts) < 2 * len(scores):
            return block
        if (ceiling := self.scorer.ceiling(block.low, block.starts, block.open, inner)) is None:
            return block
        ((first, last), along), rival = ceiling, prefix[block.low] + scores[:, 0]
        # Less the rival's own rise, each line is highest at one of its ends.
        rise = scores[-1, 0]
        lead = prefix[block.starts] + np.maximum(first, last - rise) + np.max(rise * along - rival)
        lost = lead < _LOST
        return block.only(np.flatnonzero(~lost)) if lost.any() else block

    def _outer(self, block: _Block, inner: Any) -> Iterator[tuple[slice, Array]]:
        """Yield a few ends at a time, with the score of each open segment run on to there."""
        if len(block.starts):
            step = max(1, _TILE // len(block.starts))
            for first in range(0, block.high - block.low, step):
                rows = slice(first, first + step)
                yield rows, self.scorer.across(block.low, block.starts, block.open, inner, rows)

    def _advance(self, whole: _Block, inner: Any, scores: Array) -> Array:
        """Fill in ``forward`` over a block; return the log probability of each start, seen from its end."""
        block = self._contenders(whole, inner, scores, self.forward) if whole.high < self.size else whole
        tiles: Iterable[tuple[slice, Array]] = self._outer(block, inner)
        if self.size <= _REMEMBERED:
            self._remembered[block.low] = block, scores, (tiles := list(tiles))
        outer, last = np.full(len(scores), -np.inf), np.full(len(whole.starts), -np.inf)
        before = self.forward[block.starts]
        for rows, tile in tiles:
            terms = tile + before
            if rows.stop >= len(scores):
                last[slice(None) if block is whole else whole.starts.searchsorted(block.starts)] = terms[-1]
            top = terms.max(axis=1, initial=-1e300)
            terms -= top[:, None]
            outer[rows] = top + np.log(np.exp(np.maximum(terms, _FLOOR, out=terms), out=terms).sum(axis=1))
        forward = self.forward[block.low : block.high + 1]
        for j, (row, rest) in enumerate(zip(scores, outer.tolist(), strict=True), 1):
            forward[j] = np.logaddexp.reduce(row[:j] + forward[:j], initial=rest) + self.log_odds
        return np.append(last, scores[-1] + forward[:-1]) - (forward[-1] - self.log_odds)

    def _terms(self, whole: _Block, prefix: Array, *, every: bool = False) -> tuple[Array, Array]:
        """Return the starts that a block can see, and score plus ``prefix`` for each end (row) and start.

        Those that are lost are left out, unless ``every`` one is wanted.
        """
        block, scores, tiles = self._remembered.get(whole.low) or (None, np.zeros(0), ())
        if block is None or (block is not whole and (every or prefix is not self.forward)):
            inner, scores = self.scorer.within(whole.low, whole.high)
            block = whole if every else self._contenders(whole, inner, scores, prefix)
            tiles = self._outer(block, inner)
        old, before = len(block.starts), prefix[block.starts]
        terms = np.empty((len(scores), old + len(scores)))
        terms[:, old:] = scores + prefix[block.low : block.high]
        for rows, tile in tiles:
            np.add(tile, before, out=terms[rows, :old])
        return np.append(block.starts, np.arange(block.low, block.high)), terms

    def _steps(self, block: _Block, *, every: bool = False) -> tuple[Array, Array]:
        """Return starts, and the probability of each given that a segment ends at each boundary (row)."""
        starts, terms = self._terms(block, self.forward, every=every)
        terms -= terms.max(axis=1, keepdims=True)
        np.exp(np.maximum(terms, _FLOOR, out=terms), out=terms)
        terms[:, -len(terms) :] *= np.tri(len(terms))
        terms *= 1 / terms.sum(axis=1, keepdims=True)
        return starts, terms

    def log_steps(self) -> Array:
        """Return, at ``[j, i]``, the log probability that a segment ending at cell j starts at cell i."""
        table = np.full((self.size, self.size), -np.inf)
        for block in self._blocks:
            starts, terms = self._terms(block, self.forward, every=True)
            table[block.low : block.high, starts] = special.log_softmax(terms, axis=1)
        return table

    def covers(self) -> Array:
        """Return, at ``[j, i]``, the probability that one segment runs from cell i to cell j."""
        return np.exp(self.log_steps()) * np.append(self.smoothed[0], 1)[:, None]

    @property
    def log_total(self) -> float:
        """The log of the sum over segmentations of the odds of each change and the score of each segment."""
        return float(self.forward[-1] - self.log_odds)

    @cached_property
    def smoothed(self) -> tuple[Array, Array]:
        """The probability of a change at each inner boundary, and of 0, 1, 2, ... changes in all.

        Probability flows back from the end of the series. Column ``c`` of the flow is the part that has
        crossed ``fewest + c`` segments; columns under 1e-18 at either side are left out.
        """
        change, fewest = np.zeros(self.size + 1), 0
        waiting, flow = np.array([self.size]), np.ones((1, 1))
        for block in reversed(self._blocks):
            starts, steps = self._steps(block)
            here, old = waiting > block.low, len(starts) - len(steps) + 1
            arrived = np.zeros((flow.shape[1], len(steps)))
            arrived[:, waiting[here] - block.low - 1] = flow[here].T
            within = np.ascontiguousarray(steps[:, old:])
            columns = [arrived[0]]
            while len(columns) < len(arrived) or columns[-1].max() > 1e-18:
                column = arrived[len(columns)] if len(columns) < len(arrived) else np.zeros(len(steps))
                column[:-1] += columns[-1] @ within
                columns.append(column)
            through = np.array(columns)
            through[through < 1e-100] = 0
            change[block.low + 1 : block.high + 1] = through.sum(axis=0)
            earlier = np.append(block.starts, block.low)
            onward = np.zeros((len(earlier), len(columns) + 1))
            onward[earlier.searchsorted(starts[:old]), 1:] = (through @ steps[:, :old]).T
            onward[np.searchsorted(earlier, waiting[~here]), : flow.shape[1]] += flow[~here]
            used = np.flatnonzero(onward.sum(axis=0) > 1e-18)
            waiting, flow, fewest = earlier, onward[:, used[0] : used[-1] + 1], fewest + used[0]
        return np.minimum(change[1:-1], 1), np.append(np.zeros(fewest - 1), flow[0] / flow.sum())

    def best(self) -> Array:
        """Return the changes of the most probable segmentation."""
        highest, origin = np.zeros(self.size + 1), np.zeros(self.size + 1, dtype=np.intp)
        for block in self._blocks:
            starts, terms = self._terms(block, highest)
            old = len(starts) - len(terms) + 1
            for j, row in enumerate(terms):
                row[old : old + j] += highest[block.low + 1 : block.low + 1 + j]
                choice = row.argmax()
                highest[block.low + 1 + j] = row[choice] + self.log_odds
                origin[block.low + 1 + j] = starts[choice]
        changes = [origin[-1]]
        while changes[-1]:
            changes.append(origin[changes[-1]])
        return np.array(changes[-2::-1], dtype=np.intp)

    def log_probability(self, changes: Array) -> float:
        """Return the log probability of a likely segmentation, step by step, so that large scores cancel."""
        edges, total = np.concatenate([[0], changes, [self.size]]), 0.0
        for block in self._blocks:
            first, last = np.searchsorted(edges, [block.low, block.high], side="right")
            if last > first:
                starts, steps = self._steps(block, every=True)
                columns = np.searchsorted(starts, edges[first - 1 : last - 1])
                total += float(np.log(steps[edges[first:last] - block.low - 1, columns]).sum())
        return total

    def draw(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return the changes of ``size`` independent segmentations, as the draw and the boundary of each."""
        at, found = np.full(size, self.size), []
        for block in reversed(self._blocks):
            if (moving := np.flatnonzero(at > block.low)).size:
                starts, steps = self._steps(block)
                cumulative = steps.cumsum(axis=1)
                while moving.size:
                    rows = at[moving] - block.low - 1
                    for row in np.unique(rows):
                        these = moving[rows == row]
                        chance = rng.random(len(these)) * cumulative[row, -1]
                        at[these] = starts[np.searchsorted(cumulative[row], chance)]
                    found.append(np.stack([moving, at[moving]]))
                    moving = moving[at[moving] > block.low]
        draws, boundaries = np.concatenate(found[::-1], axis=1)
        return draws[boundaries > 0], boundaries[boundaries > 0]


def clearly_several(splits: Splits, best: int) -> bool:
    """Return whether two or more changes have probability above 0.99, when one is expected beforehand.

    On a long series only a few hundred boundaries are tried: the ``best`` single change, the best on each
    side of it, an even grid, and the first ones. Fewer boundaries can only weaken the case for several.
    """
    x, family = splits.x, splits.segments
    if x.size < 3:
        return False
    others = [
        np.argmax(splits.part(slice(best)).scores()),
        best + np.argmax(splits.part(slice(best, None)).scores()),
    ]
    grid = np.linspace(0, x.size, 256).astype(np.intp)
    edges = np.unique(np.concatenate([grid, np.arange(min(x.size, 128)), [best, *others]]))
    parts = (slice(*ends) for ends in pairwise(edges))
    cells = np.array([Stats.of(x[part], family.origin, part_of(splits.sizes, part)) for part in parts])
    return bool(Recursion(Cells(Stats(*cells.T), family), 1 / (x.size - 1)).smoothed[1][2:].sum() > 0.99)
