"""One block of work: draw states with their data, apply each update, and sum the changes."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_ppl.checks.identity.residual import take
from bayes_ppl.checks.kernel.statistics import Statistics
from bayes_ppl.checks.kernel.updates import Update
from bayes_ppl.core.inputs import Array

RULED_OUT = "gave a state that the model rules out"


@contextmanager
def quietly() -> Iterator[None]:
    """Far out in a prior, overflow is ordinary. What it spoils is counted."""
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        yield


@dataclass(frozen=True)
class Tally:
    """Sums over ``steps`` draws, of which ``lost`` were out of range. Arrays have a row for each update.

    ``changes`` and ``squares`` sum each statistic's change and its square. ``moves`` counts each element's
    changes, and ``errors`` the failures by update and message. ``extra`` holds the state's other entries.
    """

    steps: int
    lost: int
    changes: Array
    squares: Array
    moves: Array
    errors: Counter[tuple[int, str]]
    extra: Counter[str]

    def __add__(self, other: Tally) -> Tally:
        return Tally(*(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True)))

    @property
    def failed(self) -> Array:
        """For each update, the draws that gave no pair."""
        rows = range(len(self.moves))
        return self.lost + np.array([sum(n for (u, _), n in self.errors.items() if u == row) for row in rows])


@dataclass(frozen=True)
class Pairs:
    """Maps a block, as its first draw and its size, to its ``Tally``. That is the same on any worker."""

    statistics: Statistics
    updates: Sequence[Update]
    seed: int

    @quietly()
    def __call__(self, _: int, block: tuple[int, int]) -> dict[str, Any]:
        (first, size), statistics = block, self.statistics
        rng = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(first,)))
        changes, squares = np.zeros((2, len(self.updates), len(statistics.list)))
        moves = np.zeros((len(self.updates), statistics.size), dtype=int)
        errors, extra, kept = Counter[tuple[int, str]](), Counter[str](), 0
        values, data = statistics.source.draw(size, rng)
        if data and len(next(iter(data.values()))):
            before = statistics(values, data)
            if before.impossible.any() and not before.impossible.all():
                values, data = take(values, ~before.impossible), take(data, ~before.impossible)
                before = statistics(values, data)
            kept = int(np.count_nonzero(~before.impossible))
        for row, update in enumerate(self.updates if kept else ()):
            # A stream of its own, so that what one update draws, or a reseeding, cannot affect another.
            moved = update(statistics.source, values, data, rng.spawn(1)[0])
            after = statistics(moved.values, data, before)
            changes[row], squares[row], moves[row] = statistics.changes(before, after)
            failures = moved.errors + Counter({RULED_OUT: int(after.impossible.sum())})
            errors.update({(row, text): count for text, count in failures.items()})
            extra.update(map(str, moved.extra))
        return {"tally": Tally(size, size - kept, changes, squares, moves, errors, extra)}
