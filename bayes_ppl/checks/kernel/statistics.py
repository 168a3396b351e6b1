"""The functions of a state and its data whose means a right kernel leaves unchanged.

Any fixed function would do, so what is learnt from a reference sample, on which the kernel never runs,
affects only the power of the test.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bayes_ppl.checks.identity.residual import flat
from bayes_ppl.checks.kernel.scores import NormalScores
from bayes_ppl.checks.kernel.source import LIKELIHOOD, PRIOR, Source
from bayes_ppl.checks.quantities import Quantity, evaluate, needs
from bayes_ppl.checks.result import Kind
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values

#: Each variable is paired with the next so many, in the tests of dependence.
_NEIGHBOURS = 8
#: So many pairs of elements are tested too: all of them for up to 200 elements, and then the nearest.
_PAIRS = 20_000
#: Products are summed for about this many first members at a time, by multiplying matrices.
_CHUNK = 128
#: Up to so many values of a discrete variable are counted singly; past that, neighbours share a count.
_VALUES = 1000
#: A smaller change in a normal score is rounding, as from exp(log(x)), and may well have a bias.
_ROUNDING = 1e-9
#: A smaller factor of a product counts as 0. Were it kept while its changes are dropped as rounding, as for a
#: sum of scores that cancel, the product would be taken of two different states.
_FAINT = 1e-6
_LEVEL, _SPREAD = ("too low", "too high"), ("too narrow", "too wide")
#: A score is positive where the variable lies below the mode of its conditional.
_GIVEN = ("too high given the rest", "too low given the rest")
_GIVEN_SPREAD = ("too narrow given the rest", "too wide given the rest")
_DEPENDENT = ("wrongly dependent",) * 2


@dataclass(frozen=True)
class Statistic:
    """``readings`` say what a fall and a rise in its mean make of ``subject``, a part of ``variable``."""

    label: str
    subject: str
    variable: str
    kind: Kind
    readings: tuple[str, str]


@dataclass(frozen=True)
class Measured:
    """Each draw's quantities, their normal scores, its statistics, and whether the model rules it out.

    The products of pairs are left out of ``statistics``, as there are too many to hold for every draw.
    """

    raw: Array
    scores: Array
    statistics: Array
    impossible: Array


class Statistics:
    """The level and the spread of each element, its score, each log density and a user's quantities.

    Their sums over a variable's elements follow, the count of each discrete value, and products that show
    dependence. Without a log density, an element's residual from a regression on the data is its score.
    """

    def __init__(
        self, source: Source, quantities: Mapping[str, Quantity], reference: Sequence[tuple[Values, Values]]
    ) -> None:
        self.source, self.quantities = source, quantities
        x = np.vstack([flat(values) for values, _ in reference])
        self.size, self.continuous = x.shape[1], (x % 1 != 0).any(axis=0)
        self._positive = (x >= 0).all(axis=0)[self.continuous]
        self._scored = np.flatnonzero(self.continuous) if source.has_density else np.arange(self.size)
        self._regression: tuple[NormalScores, NormalScores, Array] | None = None
        if not source.has_density:
            summaries = np.vstack([source.summaries(data) for _, data in reference])
            own, theirs = NormalScores(x), NormalScores(summaries)
            self._regression = own, theirs, np.linalg.lstsq(_design(theirs, summaries), own(x), rcond=1e-8)[0]
        parts = [self._raw(*batch) for batch in reference]
        raw, names = np.vstack([table for table, _ in parts]), list(parts[0][1])
        self.scores = NormalScores(raw)
        #: Whether a statistic is made to tie the unknowns to the data, and whether any involves the data.
        self.links_data = LIKELIHOOD in names or any(needs(q, ["data"]) for q in quantities.values())
        self.unscored = bool(np.isnan(raw[:, self.size :][:, : len(self._scored)]).all(axis=0).any())
        self.reads_data = self._regression is None or self._regression[1].varies.any()
        #: For each element, an upper limit on the posterior variance of its normal score.
        self.variance = self.scores(raw)[:, : self.size].var(axis=0)
        if self._regression is not None:
            fitted = 1 + self._regression[1].varies.sum()
            self.variance = raw[:, self.size : 2 * self.size].var(axis=0) * len(x) / max(1, len(x) - fitted)
        seen = {name: np.unique(x[:, source.owners == name]) for name in source.shapes}
        self._values = {n: own for n, own in seen.items() if len(own) > 2 and not (own % 1).any()}
        self._describe(names)

    def _raw(self, values: Values, data: Values) -> tuple[Array, dict[str, Array]]:
        x, (more, score) = flat(values), self.source.evaluate(values, data, self.continuous)
        if self._regression is None:
            # On the log scale, the score of a positive variable hardly depends on its size.
            score = score * np.where(self._positive, x[:, self.continuous], 1)
        else:
            own, theirs, slopes = self._regression
            score = _design(theirs, self.source.summaries(data)) @ slopes - own(x)
        for name, quantity in self.quantities.items():
            more[name] = evaluate(name, quantity, values, each=self.source.handed(data))
        return np.column_stack([x, score, *more.values()]), more

    def _describe(self, others: Sequence[str]) -> None:
        """Lay out the statistics, in the order in which ``__call__`` gives them."""
        source, word = self.source, "score" if self._regression is None else "residual"
        columns = [(e, e, str(v), False) for e, v in zip(source.elements, source.owners, strict=True)]
        columns += [(f"{word}({columns[j][0]})", *columns[j][1:3], True) for j in self._scored]
        for name in others:
            subject = name if name in self.quantities else f"the {name}"
            columns.append((name, subject, name.removeprefix("log density of "), False))
        self._groups: list[Array] = []
        pooled, scored = [], {}
        for name, given in itertools.product(source.shapes, (False, True)):
            own = source.owners[self._scored] == name if given else source.owners == name
            if len(group := np.flatnonzero(own) + given * self.size) > 1:
                self._groups.append(group)
                pooled.append((f"{word}({name})" if given else name, name, name, given))
            if len(group):
                # A variable is represented by its scores if it has any, and by their sum if there are many.
                scored[name] = len(columns) + len(pooled) - 1 if len(group) > 1 else int(group[0])
        self.list = [
            Statistic(label, subject, variable, "location", _GIVEN if given else _LEVEL)
            for label, subject, variable, given in columns + pooled
        ] + [
            Statistic(f"spread of {label}", subject, variable, "spread", _GIVEN_SPREAD if given else _SPREAD)
            for label, subject, variable, given in columns + pooled
        ]
        for label, name, _, _ in pooled:
            subject = f"each element of {name} and the next"
            self.list.append(Statistic(f"neighbours in {label}", subject, name, "dependence", _DEPENDENT))
        for name, seen in self._values.items():
            self._values[name] = kept = seen[:: -(-len(seen) // _VALUES)]
            for label in (f"{name} {'=' if len(kept) == len(seen) else 'near'} {x:.0f}" for x in kept):
                self.list.append(Statistic(label, label, name, "shape", ("too rare", "too frequent")))
        names, half, pairs = list(scored), len(columns) + len(pooled), []
        for i, a in enumerate(names):
            for b, j, k in itertools.product(names[i + 1 :][:_NEIGHBOURS], (0, half), (0, half)):
                pairs.append((scored[a] + j, scored[b] + k))
                label = " * ".join(self.list[c % half].label + ("^2" if c >= half else "") for c in pairs[-1])
                self.list.append(Statistic(label, f"{a} and {b}", f"{a}, {b}", "dependence", _DEPENDENT))
        own = np.arange(self.size)
        own[self._scored] = self.size + np.arange(len(self._scored))
        for j, k in own[self._element_pairs()].tolist():
            pairs.append((j, k))
            first, second = self.list[j], self.list[k]
            label, subject = f"{first.label} * {second.label}", f"{first.subject} and {second.subject}"
            owners = ", ".join(dict.fromkeys((first.variable, second.variable)))
            self.list.append(Statistic(label, subject, owners, "dependence", _DEPENDENT))
        self._chunks = []
        for _, chunk in itertools.groupby(pairs, key=lambda pair: pair[0] // _CHUNK):
            self._chunks.append([np.unique(side, return_inverse=True) for side in np.transpose(list(chunk))])

    def _element_pairs(self) -> Array:
        """Return the pairs that sums would blur, or the nearest of them, and count those left out."""
        varying = np.flatnonzero(self.scores.varies[: self.size])
        pairs = varying[np.column_stack(np.triu_indices(len(varying), 1))]
        _, starts, owner, sizes = np.unique_all(self.source.owners)
        pairs = pairs[(sizes[owner] > 1)[pairs].any(axis=1)]
        self.unpaired = max(0, len(pairs) - _PAIRS)
        distances = np.ptp(pairs - starts[owner[pairs]], axis=1)
        return pairs[np.sort(np.argsort(distances, kind="stable")[:_PAIRS])]

    def __call__(self, values: Values, data: Values, before: Measured | None = None) -> Measured:
        """Measure these states. What has not changed since ``before`` is not ranked again."""
        raw, more = self._raw(values, data)
        level = self.scores(raw, (before.raw, before.scores) if before else None)
        parts = [level.T, level.T**2 - 1]
        rows = np.vstack(
            [r for p in parts for r in (p, *(p[g].sum(0) / len(g) ** 0.5 for g in self._groups))]
        )
        neighbours = [(parts[0][g[1:]] * parts[0][g[:-1]]).sum(axis=0) for g in self._groups]
        counts = []
        for name, seen in self._values.items():
            cells = np.searchsorted(seen[:-1], values[name].reshape(len(raw), -1).T) * len(raw)
            found = np.bincount((cells + np.arange(len(raw))).ravel(), minlength=len(seen) * len(raw))
            counts.append(found.reshape(len(seen), -1))
        impossible = np.zeros(len(raw), dtype=bool)
        for name in more.keys() & {LIKELIHOOD, PRIOR}:
            impossible |= ~(more[name] > -np.inf)
        return Measured(raw, level, np.vstack([rows, *neighbours, *counts]), impossible)

    def changes(self, before: Measured, after: Measured) -> tuple[Array, Array, Array]:
        """Return the sum of each statistic's changes, that of their squares, and each element's moves."""
        change = after.statistics - before.statistics
        change *= (np.abs(change) > _ROUNDING) & ~after.impossible
        sums, squares = [change.sum(axis=1)], [np.einsum("ij,ij->i", change, change)]

        def ends(rows: Array) -> tuple[Array, Array]:
            # A product of two squares has long tails, which would slow the approach to normality.
            both = np.clip([before.statistics[rows], before.statistics[rows] + change[rows]], -3, 3)
            old, new = np.where(np.abs(both) > _FAINT, both, 0)
            return old, new - old

        for (first, j), (second, k) in self._chunks:
            # The product x y changes by dx y' + x dy, which is exactly 0 if neither moves.
            (x, dx), (y, dy) = ends(first), ends(second)
            y += dy
            sums.append((dx @ y.T + x @ dy.T)[j, k])
            squares.append(np.abs(dx**2 @ (y**2).T + 2 * (dx * x) @ (y * dy).T + x**2 @ (dy**2).T)[j, k])
        return np.concatenate(sums), np.concatenate(squares), np.count_nonzero(change[: self.size], axis=1)


def _design(scores: NormalScores, summaries: Array) -> Array:
    return np.column_stack([np.ones(len(summaries)), scores(summaries)[:, scores.varies]])
