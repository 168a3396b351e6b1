"""Changes in several columns against their rivals.

The columns are turned into components whose noise is uncorrelated, the most persistent first, so that
whatever they share is counted once. Each component is a series with its own rivals; the first few may change,
together.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from bayes_ppl.core.inputs import Array
from bayes_ppl.core.table import Table
from bayes_ppl.models.change_point.recursion import Direct, Recursion
from bayes_ppl.models.change_point.rivals.joint import AnyWeighing
from bayes_ppl.models.change_point.rivals.wandering import Wandering
from bayes_ppl.models.change_point.rivals.weighing import NEGLIGIBLE, listed

#: The log prior odds that a component pays for each other that it was chosen to stand out from.
CHOICE = 0.15


def noise_covariance(x: Array) -> Array:
    """Estimate the covariance of the noise from differences of neighbours, without the few that stand out."""
    steps = np.diff(x, axis=0)
    steps -= np.median(steps, axis=0)
    squares = np.square(steps)
    limits = 6 * np.quantile(squares, 0.9, axis=0)
    usual = steps[((squares <= limits) | (limits == 0)).all(axis=1)]
    usual = usual if len(usual) > max(len(steps) / 2, x.shape[1]) and usual.any(axis=0).all() else steps
    covariance, shrinking = usual.T @ usual / (2 * len(usual)), min((x.shape[1] / len(steps)) ** 2, 1)
    return (1 - shrinking) * covariance + shrinking * np.diag(np.diag(covariance))


def components(whitened: Array) -> Array:
    """Return the principal components of columns whose differences are white, the largest first."""
    seen = whitened[~np.isnan(whitened[:, 0])]
    centred = seen - seen.mean(axis=0)
    return whitened @ np.linalg.eigh(centred.T @ centred).eigenvectors[:, ::-1]


class Component:
    """One component's evidence without a change, and its segments under its likeliest noise with one."""

    def __init__(self, weighing: AnyWeighing) -> None:
        steady, changing = (weighing.logs[weighing.changes == each] for each in (False, True))
        self.weighing, self.log_steady = weighing, float(special.logsumexp(steady))
        self.account = weighing.accounts[np.flatnonzero(weighing.changes)[changing.argmax()]]
        reading, noise = self.account.reading, self.account.noise
        self.log_steady -= weighing.log_prior_of_none(reading)
        self.lines = Wandering(reading, noise)
        self.constant = (
            self.lines.constant + reading.log_prior + reading.log_rest + math.log(noise.probability)
        )
        self._kept = np.searchsorted(reading.positions, np.arange(weighing.size + 1))

    def scores(self, starts: Any, ends: Any) -> Array:
        """Return the score of the segments between these rows; 0 for one that holds no value."""
        first, stop = self._kept[starts], self._kept[ends]
        low = np.minimum(first, self.lines.size - 1)
        high = np.maximum(stop, low + 1)
        return np.where(stop > first, self.lines.either(low, high, self.lines.between(low, high)), 0)


@dataclass(frozen=True, eq=False)
class Together(Direct):
    """The segments of some components that change at the same places."""

    size: int
    parts: Sequence[Component]

    def scores(self, starts: Array, ends: Array) -> Array:
        scores = np.sum([each.scores(starts, ends) for each in self.parts], axis=0)
        return np.where((starts == 0) & (ends == self.size), -np.inf, scores)


class ColumnsWeighing:
    """No change, against changes in the first 1, 2, 4, ... or all components; many need a ``hazard``."""

    def __init__(self, weighings: Sequence[AnyWeighing], hazard: float | None, log_none: float) -> None:
        self.parts, size, width = [Component(each) for each in weighings], weighings[0].size, len(weighings)
        self.counts = sorted({*(2**power for power in range(width.bit_length())), width})
        logs, self._found = [sum(each.log_steady for each in self.parts) + log_none], []
        for count in self.counts:
            together = Together(size, self.parts[:count])
            found: Any
            if hazard is None:
                gaps = np.arange(1, size)
                found = together.scores(0 * gaps, gaps) + together.scores(gaps, 0 * gaps + size)
                total = special.logsumexp(found) - math.log(size - 1)
            else:
                found, without = Recursion(together, hazard / (1 - hazard)), (size - 1) * math.log1p(-hazard)
                total = found.log_total + without - math.log(-math.expm1(without))
            total += sum(each.constant for each in together.parts) + sum(
                each.log_steady for each in self.parts[count:]
            )
            logs.append(total + math.log(-math.expm1(log_none) / len(self.counts)) - CHOICE * (width - count))
            self._found.append(found)
        self.logs, self.size, self.many = np.array(logs), size, hazard is not None
        self.weights = special.softmax(self.logs)

    @property
    def prob_change(self) -> float:
        """The probability of at least one change."""
        return min(1.0, float(self.weights[1:].sum()))

    @cached_property
    def smoothed(self) -> tuple[Array, Array]:
        """Given that there is a change: its probability in each gap, and that of 0, 1, 2, ... changes."""
        gaps, counts = np.zeros(self.size - 1), np.zeros(self.size)
        for share, found in zip(special.softmax(self.logs[1:]), self._found, strict=True):
            if share > NEGLIGIBLE:
                chances, number = found.smoothed if self.many else (special.softmax(found), np.arange(2.0))
                gaps += share * chances
                counts[: number.size] += share * number
        return gaps, counts

    def best(self) -> Array:
        """Return the most probable changes, given that there is one."""
        found = self._found[self.logs[1:].argmax()]
        return found.best() if self.many else np.array([self.smoothed[0].argmax() + 1])

    def rivals(self, changes: bool) -> str:
        """Return what the leading explanation, with changes or without, holds in any component."""
        count = self.counts[self.logs[1:].argmax()] if changes else 0
        accounts = [
            each.account if j < count else each.weighing.best_account(False)
            for j, each in enumerate(self.parts)
        ]
        names = (name.replace("an outlier", "outliers") for each in accounts for name in each.inferred)
        return listed(list(dict.fromkeys(names)))

    def table(self) -> Table:
        """Return the probability of no change and of changes, each with the rivals that it leans on."""
        change = "one or more changes" if self.many else "a change"
        without = self.rivals(False)
        beside = self.rivals(True)
        names = [
            f"no change, but {without}" if without else "no change",
            f"{change}, with {beside}" if beside else change,
        ]
        rows = sorted(
            zip(names, (False, True), (self.weights[0], self.prob_change), strict=True),
            key=lambda row: -row[2],
        )
        return Table(
            dict(zip(("explanation", "change", "probability"), zip(*rows, strict=True), strict=True))
        )
