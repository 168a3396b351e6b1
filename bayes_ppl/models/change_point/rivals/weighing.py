"""The posterior over accounts of a series, with one change or with many: finite sums of closed forms."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy import special

from bayes_ppl.core.inputs import Array
from bayes_ppl.core.table import Table
from bayes_ppl.models.change_point.recursion import Recursion
from bayes_ppl.models.change_point.rivals.lines import Fit, Lines
from bayes_ppl.models.change_point.rivals.priors import (
    HIGHEST,
    MANY_CHANGES,
    ONE_CHANGE,
    Form,
    Noise,
    Reading,
    Source,
    Stated,
)
from bayes_ppl.models.change_point.rivals.readings import readings
from bayes_ppl.models.change_point.rivals.wandering import Wandering
from bayes_ppl.models.change_point.scans import obvious_changes

#: The most points that are searched for several changes, when only one was asked for.
_SEARCHED = 400
#: Accounts less probable than this are left out of averages, which they could not move.
NEGLIGIBLE = 1e-13
#: A wandering level is tried with changes too where, without any, it has this share of the best evidence so
#: far.
_CONTENDING = 0.05


@dataclass(frozen=True, eq=False)
class Account:
    """One explanation of the whole series."""

    reading: Reading
    noise: Noise
    form: Form

    @property
    def rivals(self) -> tuple[str, ...]:
        """What it holds beside any changes; empty for the textbook's assumptions."""
        held = {
            "a season": self.reading.source.seasonal,
            "a trend": self.form.degree == 1,
            "a curved trend": (self.form.degree or 0) > 1,
            "serial correlation": self.noise.correlation > 0,
            self.reading.kind: bool(self.reading.kind),
            "overdispersion": self.noise.overdispersed,
            "an outlier" if self.reading.outliers.size == 1 else "outliers": self.reading.outliers.size > 0,
        }
        return tuple(name for name, holds in held.items() if holds)

    @property
    def inferred(self) -> tuple[str, ...]:
        """Those that the data chose; a season was stated."""
        return self.rivals[self.reading.source.seasonal :]

    def lines(self) -> Lines:
        """Return its segments. They are built afresh, as a long series' take much memory."""
        return _lines(self.reading, self.noise)

    @property
    def plain(self) -> Account:
        """The account to report levels from: this one, or the nearest on the scale of the data."""
        if (reading := self.reading.plain) is None:
            return self
        wanted = self.noise.correlation, self.noise.share, self.noise.changes
        noise = min(
            reading.noises, key=lambda one: math.dist((one.correlation, one.share, one.changes), wanted)
        )
        return Account(reading, noise, self.form)


def _lines(reading: Reading, noise: Noise) -> Lines:
    return (Lines if noise.share == 1 else Wandering)(reading, noise)


def listed(words: Sequence[str]) -> str:
    """Return "a, b and c"."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


class Weighing(ABC):
    """Every account of a series, with its posterior probability in ``weights``."""

    #: The forms that change.
    forms: ClassVar[tuple[Form, ...]]
    #: What a changing account holds, in words.
    change: ClassVar[str]

    def __init__(self, readings: Sequence[Reading]) -> None:
        self.size, self.readings = readings[0].source.values.size, readings
        found: dict[Account, float] = {}
        for reading in readings:
            for noise in reading.noises:
                found |= self._weigh(reading, noise, max(found.values(), default=-math.inf))
        self.accounts = list(found)
        #: The log of each account's prior probability times its evidence.
        self.logs = np.array(list(found.values()))
        self.weights = special.softmax(self.logs)
        self.changes = np.array([account.form.changes for account in self.accounts])

    def _weigh(self, reading: Reading, noise: Noise, best: float) -> dict[Account, float]:
        """Return the log of prior times evidence of each form, given the ``best`` so far."""
        lines, wanders, log_none = _lines(reading, noise), noise.share < 1, self.log_prior_of_none(reading)
        common = reading.log_prior + reading.log_rest + lines.constant + math.log(noise.probability)
        # A wandering level needs no curve.
        steady = reading.source.steady[: 2 if wanders else None]
        whole = lines.fit(np.zeros(1, dtype=np.intp), 1 if wanders else HIGHEST)
        logs = {form: lines.score(whole, form.degree or 0)[0] + log_none + common for form in steady}
        if not wanders or max(logs.values()) > best + math.log(_CONTENDING):
            changing = self._changing(lines) + math.log(-math.expm1(log_none)) + common
            logs |= zip(self.forms, changing, strict=True)
        return {Account(reading, noise, form): log + math.log(form.share) for form, log in logs.items()}

    def log_prior_of_none(self, reading: Reading) -> float:
        """Return the log prior probability that there is no change."""
        return math.log(0.5)

    @abstractmethod
    def _changing(self, lines: Lines) -> Array:
        """Return the score of each form that changes, averaged over the places of its changes."""

    @property
    def prob_change(self) -> float:
        """The probability of all accounts that hold a change."""
        return min(1.0, float(self.weights[self.changes].sum()))

    @property
    def log_odds(self) -> float:
        """The log odds of those accounts."""
        return float(special.logsumexp(self.logs[self.changes]) - special.logsumexp(self.logs[~self.changes]))

    @cached_property
    def groups(self) -> list[Array]:
        """The indices of accounts that differ only in a correlation or a curve, most probable first."""
        members = defaultdict(list)
        for i, account in enumerate(self.accounts):
            members[account.form.changes, account.rivals].append(i)
        return sorted(map(np.array, members.values()), key=lambda each: -np.logaddexp.reduce(self.logs[each]))

    def leading(self, changes: bool) -> Array:
        """Return the most probable group with a change, or without one."""
        return next(group for group in self.groups if self.changes[group[0]] == changes)

    def best_account(self, changes: bool) -> Account:
        """Return the most probable account of the ``leading`` group."""
        group = self.leading(changes)
        return self.accounts[group[self.logs[group].argmax()]]

    def table(self, least: float = 0.0) -> Table:
        """Return the probability of each explanation; those under ``least`` share two last rows."""
        rows: dict[tuple[str, bool], float] = defaultdict(float)
        for group in sorted(self.groups, key=lambda group: self.weights[group].sum() < least):
            account, weight = self.accounts[group[0]], float(self.weights[group].sum())
            changes, rivals = account.form.changes, listed(account.rivals)
            name = self.change if changes else "no change"
            if weight < least:
                name = f"{name}, all other explanations"
            elif rivals:
                name = f"{name}, with {rivals}" if changes else f"{name}, but {rivals}"
            rows[name, changes] += weight
        names, changes_ = zip(*rows, strict=True)
        return Table({"explanation": names, "change": changes_, "probability": list(rows.values())})

    def _by_gap(self, reading: Reading, chances: Array) -> Array:
        """Return probabilities for the gaps between kept points, shared evenly among the rows' own gaps."""
        widths = np.diff(reading.positions)
        ends = reading.positions[0], self.size - 1 - reading.positions[-1]
        return np.pad(np.repeat(chances / widths, widths), ends)


class OneChangeWeighing(Weighing):
    """At most one change, whose two sides may have a ``shared`` variance."""

    forms = ONE_CHANGE
    change = "a change"

    def __init__(self, readings: Sequence[Reading], *, shared: bool) -> None:
        self.shared = shared
        super().__init__(readings)

    def _changing(self, lines: Lines) -> Array:
        totals = np.full(2, -np.inf)
        for split in lines.splits():
            scores = np.array([lines.split_scores(*split, degree, self.shared) for degree in (0, 1)])
            top = scores.max(axis=1)
            sums = np.exp(np.maximum(scores - top[:, None], -100)).sum(axis=1)
            totals = np.logaddexp(totals, top + np.log(sums))
        return totals - math.log(lines.size - 1)

    def log_places(self, account: Account) -> Array:
        """Return, given a changing account, the log probability of each gap between its kept points."""
        lines, degree = account.lines(), account.form.degree or 0
        scores = [lines.split_scores(*split, degree, self.shared) for split in lines.splits()]
        return special.log_softmax(np.concatenate(scores))

    def _leaders(self) -> Iterator[tuple[Account, Array]]:
        """Yield the accounts of the leading group with a change, with their share of it at each gap."""
        group = self.leading(changes=True)
        for i, share in zip(group, special.softmax(self.logs[group]), strict=True):
            if share > NEGLIGIBLE:
                yield self.accounts[i], share * np.exp(self.log_places(self.accounts[i]))

    @cached_property
    def change_probability(self) -> Array:
        """The probability of each gap between rows, given the leading group with a change."""
        return np.sum([self._by_gap(each.reading, chances) for each, chances in self._leaders()], axis=0)

    def sides(self) -> Iterator[tuple[Account, Array, Array, Fit, Fit]]:
        """Yield that group's accounts, with likely places among kept points, their weights and the fits."""
        for account, chances in self._leaders():
            for at, before, after in account.plain.lines().splits():
                if (likely := chances[at - 1] > NEGLIGIBLE / chances.size).any():
                    yield account, at[likely], chances[at - 1][likely], before.at(likely), after.at(likely)


class ManyChangesWeighing(Weighing):
    """Any number of changes: at a ``hazard`` that the user stated, or as many as each noise expects."""

    forms = MANY_CHANGES
    change = "one or more changes"

    def __init__(self, readings: Sequence[Reading], *, hazard: float | None, keep: int | None) -> None:
        self._hazard, self._keep = hazard, keep
        self._recursions: dict[tuple[Reading, Noise], Recursion] = {}
        super().__init__(readings)
        #: What pruning let go, averaged over the accounts with changes.
        self.dropped = sum(weight * self.recursion(account).dropped for account, weight in self._changers())

    def hazard(self, reading: Reading, noise: Noise) -> float:
        """Return the chance of a change in each gap."""
        return self._hazard or min(noise.changes / reading.values.size, 0.5)

    def log_prior_of_none(self, reading: Reading) -> float:
        return (reading.values.size - 1) * math.log1p(-self._hazard) if self._hazard else math.log(0.5)

    def _changing(self, lines: Lines) -> Array:
        hazard = self.hazard(lines.reading, lines.noise)
        recursion = Recursion(lines, hazard / (1 - hazard), keep=self._keep)
        self._recursions[lines.reading, lines.noise] = recursion
        log_none = (lines.size - 1) * math.log1p(-hazard)
        return np.array([recursion.log_total + log_none - math.log(-math.expm1(log_none))])

    def recursion(self, account: Account) -> Recursion:
        """Return the posterior over the segmentations of a changing account, by its kept points."""
        return self._recursions[account.reading, account.noise]

    def _changers(self) -> Iterator[tuple[Account, float]]:
        least = NEGLIGIBLE * self.prob_change
        for account, weight in zip(self.accounts, self.weights, strict=True):
            if account.form.changes and weight > least:
                yield account, weight

    @cached_property
    def smoothed(self) -> tuple[Array, Array]:
        """The probability of a change in each gap between rows, and of 0, 1, 2, ... changes in all."""
        gaps, counts = np.zeros(self.size - 1), np.zeros(self.size)
        for account, weight in self._changers():
            chances, number = self.recursion(account).smoothed
            gaps += weight * self._by_gap(account.reading, chances)
            counts[: number.size] += weight * number
        counts[0] = self.weights[~self.changes].sum()
        return np.minimum(gaps, 1), np.trim_zeros(counts, "b")

    @cached_property
    def best(self) -> tuple[Account, Array]:
        """The leading account, steady if no change is the likeliest number, and its segments' starts."""
        changes = bool(self.smoothed[1].argmax())
        account = self.best_account(changes)
        return account, np.append(0, self.recursion(account).best()) if changes else np.zeros(
            1, dtype=np.intp
        )

    def draw(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return the changes of ``size`` independent segmentations, as the draw and the row of each."""
        chosen = rng.choice(len(self.accounts), size, p=self.weights)
        found = [np.zeros((2, 0), dtype=np.intp)]
        for i in np.unique(chosen[self.changes[chosen]]):
            draws, rows = np.flatnonzero(chosen == i), self.accounts[i].reading.positions
            owners, starts = self.recursion(self.accounts[i]).draw(draws.size, rng)
            found.append(np.array([draws[owners], rng.integers(rows[starts - 1], rows[starts]) + 1]))
        owners, boundaries = np.hstack(found)
        return owners, boundaries


def several_beside_rivals(reading: Reading, best: int) -> bool:
    """Return whether two or more changes have probability above 0.99, with the rivals allowed for.

    Of a long series, the first points are searched, and then the means of blocks that meet at ``best``.
    """

    def search(source: Source) -> bool:
        source = replace(
            source, stated=replace(source.stated, obvious=max(1, obvious_changes(source.values)))
        )
        found = readings(source, screen=source.values.size > _SEARCHED // 2)
        weighing = ManyChangesWeighing(found, hazard=None, keep=None)
        return bool(weighing.smoothed[1][2:].sum() > 0.99)

    source, first, width = reading.source, slice(_SEARCHED), -(-reading.values.size // _SEARCHED)
    clock = reading.clock[first]
    weights = None if source.weights is None else source.weights[reading.positions[first]]
    if search(replace(source, values=reading.values[first], clock=clock / clock[-1], weights=weights)):
        return True
    whole = slice(best % width, reading.values.size - (reading.values.size - best) % width)
    means, times = (each[whole].reshape(-1, width).mean(axis=1) for each in (reading.values, reading.clock))
    return width > 1 and search(Source(means, times, Stated(), more_rivals=source.more_rivals))
