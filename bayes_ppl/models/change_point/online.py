"""Many changes, one point at a time and in bounded memory (Fearnhead and Liu, 2007)."""

from __future__ import annotations

import copy
import math
from typing import Any, Self

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array
from bayes_ppl.distributions.mixture import mixture
from bayes_ppl.models.change_point.recursion import survivors
from bayes_ppl.models.change_point.segments import CountNoise, Segments, Stats, refuse_rounding, rounding
from bayes_ppl.models.change_point.sizes import checked_sizes, next_size

#: Points between prunings, so that a new start has time to gather evidence.
_GRACE = 64


class OnlineChanges:
    """The posterior of where the current segment began, given the points so far.

    Get one from ``ManyChanges.online(...)``, or from a posterior's ``online()`` to carry on from its series.
    ``starts`` lists the candidates, each as the number of points before it, beside their ``probabilities``.
    There are never more than ``keep + 64``; ``dropped`` adds up the probability of those let go.
    """

    def __init__(self, family: Segments, hazard: float, keep: int) -> None:
        self._family, self.hazard, self.keep = family, hazard, inputs.count("keep", keep, least=1)
        self.points, self.dropped, self.log_evidence = 0, 0.0, 0.0
        self.starts = np.zeros(0, dtype=np.intp)
        self._stats, self._logs, self._centred = Stats(*np.zeros((3, 0))), np.zeros(0), False

    def _resume(
        self, points: int, ending: tuple[Array, Stats, Array], log_evidence: float, dropped: float
    ) -> Self:
        self.starts, self._stats, self._logs = ending
        self.points, self.log_evidence, self.dropped = points, log_evidence, dropped
        self._centred = bool(self._stats.n.any())
        self._prune()
        return self

    def _ahead(self) -> tuple[Stats, Array]:
        """Return the segments that the next point may join, the last one new, and their log probabilities."""
        fresh = math.log(self.hazard) if self.points else 0.0
        stats = Stats(*(np.append(column, 0.0) for column in self._stats))
        return stats, np.append(self._logs + math.log1p(-self.hazard), fresh)

    def update(self, x: Any, *, exposure: Any = None, trials: Any = None) -> Self:
        """Take in one observation, or a column of them in order; NaN or None is a missing one.

        Poisson counts may come with their ``exposure``, and successes with their ``trials``; both default to
        1.
        """
        check = inputs.counts if isinstance(self._family, CountNoise) else inputs.numbers
        values = check("x", [x] if x is None else x, missing=True)
        sizes = checked_sizes(self._family, values, exposure, trials)
        # A step replaces attributes and alters none, so a refused column leaves this stream as it was.
        ahead = copy.copy(self)
        for value, size in zip(np.where(sizes > 0, values, np.nan)[:, None], sizes[:, None], strict=True):
            ahead._step(value, size)
        vars(self).update(vars(ahead))
        return self

    def _step(self, value: Array, size: Array) -> None:
        stats, logs = self._ahead()
        if not np.isnan(value[0]):
            family = self._family if self._centred else self._family.near(value, size)
            before = family.score(stats)
            stats = stats.joined(Stats(size[0], value[0] / size[0] - family.origin, 0.0))
            logs += (scores := family.score(stats)) - before
            best = logs.argmax()
            refuse_rounding(rounding(scores[best]), scores[best])
            total = logs[best] + math.log(np.exp(logs - logs[best]).sum())
            logs -= total
            self._family, self._centred = family, True
            self.log_evidence += float(total + family.constant(value, size))
        self._stats, self._logs, self.starts = stats, logs, np.append(self.starts, self.points)
        self.points += 1
        if self.points % _GRACE == 0:
            self._prune()

    def _prune(self) -> None:
        kept = survivors(self._logs, math.log(self.hazard), self.keep)
        self.dropped += float(self.probabilities[~kept].sum())
        self.starts, self._stats = self.starts[kept], self._stats.at(kept)
        self._logs = self._logs[kept] - np.logaddexp.reduce(self._logs[kept])

    @property
    def probabilities(self) -> Array:
        """The probability that the current segment began at each of ``starts``."""
        return np.exp(self._logs)

    @property
    def last_change(self) -> int:
        """The most probable number of points before the current segment; 0 if there has been no change."""
        return int(self.starts[self._logs.argmax()]) if self.points else 0

    def prob_change(self, within: int) -> float:
        """Return the probability that a new segment began with one of the last ``within`` points."""
        earliest = max(1, self.points - inputs.count("within", within, least=1))
        return min(1.0, float(self.probabilities[self.starts >= earliest].sum()))

    def level(self) -> Distribution:
        """Return the posterior of the current mean or rate."""
        stats, logs = (self._stats, self._logs) if self.points else self._ahead()
        return mixture(np.exp(logs), self._family.level(stats))

    def predictive(self, *, exposure: Any = None, trials: Any = None) -> Distribution:
        """Return the distribution of the next point, which may begin a new segment."""
        (stats, logs), family = self._ahead(), self._family
        size = next_size(family, exposure, trials)
        return mixture(np.exp(logs), family.predictive(stats, *size))

    def __repr__(self) -> str:
        return (
            f"OnlineChanges(points={self.points}, last_change={self.last_change}, "
            f"candidates={len(self.starts)}, dropped={self.dropped:.2g})"
        )
