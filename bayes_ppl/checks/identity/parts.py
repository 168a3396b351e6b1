"""Which parts of one variable move the residual, and whether they do so alone.

A part is what the claim takes to be independent of the rest: an element, or a whole vector or matrix.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from bayes_ppl.checks.identity.probes import landmarks
from bayes_ppl.checks.identity.residual import Baseline, Residuals, stack, take
from bayes_ppl.checks.identity.underflow import failures
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values

#: One round of the search holds about this many numbers. Past that, parts are first tried in groups.
_BUDGET = 20_000_000
#: Other values to try for a variable; a discrete one takes more, to tell whether its elements interact.
_ALTERNATIVES, _BITS = 3, 6


class Variable:
    """A variable that moves the residual from ``anchor``, at least when it takes the values ``shown``.

    Its values are held as flat rows.
    """

    def __init__(
        self, residuals: Residuals, baseline: Baseline, name: str, anchor: Values, shown: Array
    ) -> None:
        self.residuals, self.name, self.anchor = residuals, name, anchor
        self.baseline = baseline.about(residuals.evaluate(anchor))
        self.shape, self.origin = anchor[name].shape[1:], anchor[name].ravel()
        self.parents = residuals.parents(name)
        self.factor = residuals.claim.given(name, anchor) if name in residuals.claim.factors else None
        tied = name in residuals.model.multivariate
        #: How many of the last axes make up one part.
        self.event = self.factor.event_ndim if self.factor else len(self.shape) if tied else 0
        self._shown = shown.reshape(len(shown), -1)

    def by_element(self) -> Variable:
        """Return the same variable, with each element a part."""
        single = copy.copy(self)
        single.event = 0
        return single

    @property
    def parts(self) -> int:
        """The number of parts."""
        return math.prod(self.shape[: len(self.shape) - self.event])

    @cached_property
    def labels(self) -> list[str]:
        """The label of each element."""
        return self.residuals.claim.element_names(self.name, self.shape)

    def elements(self, parts: Sequence[int] | Array) -> Array:
        """Return the flat positions of the elements of ``parts``."""
        return np.arange(self.origin.size).reshape(self.parts, -1)[np.asarray(parts)].ravel()

    def label(self, parts: Sequence[int] | Array) -> str:
        """Return a name for ``parts``: the variable's own, if they are all of it."""
        if len(parts) == self.parts:
            return self.name
        firsts = [self.labels[self.elements([part])[0]] for part in sorted(parts)]
        if self.event:
            leading = self.shape[: -self.event]
            firsts = [f"{self.name}{list(map(int, np.unravel_index(p, leading)))}" for p in sorted(parts)]
        return ", ".join(firsts)

    def at(self, rows: Array, others: Values | None = None) -> Values:
        """Return the anchor, or the point ``others``, with each of ``rows`` for this variable."""
        own = rows.astype(self.origin.dtype, copy=False).reshape(len(rows), *self.shape)
        point = others or self.anchor
        return {name: own if name == self.name else x[[0] * len(rows)] for name, x in point.items()}

    @cached_property
    def _drawn(self) -> Array:
        if self.factor is None:
            return self.residuals.bulk[self.name].reshape(-1, self.origin.size)
        given = self.residuals.claim.given(self.name, take(self.anchor, np.zeros(64, dtype=int)))
        return given.draw(np.random.default_rng(0), (64, *self.shape)).reshape(64, -1)

    def wrong_parts(self, among: Array | None = None) -> tuple[Array, Array, bool]:
        """Return the wrong parts, a value that shows each, and whether all parts were tried."""
        rows = [
            alternatives(self.residuals, self.name, self.anchor, self._drawn)[:_ALTERNATIVES],
            self._shown,
        ]
        if not self.event and self.name not in self.residuals.model.discrete:
            rows.append(landmarks(self.residuals, self.name, self.anchor, self._drawn))
        candidates = np.concatenate(rows)
        most = max(16, _BUDGET // (len(candidates) * self.residuals.width))
        groups, complete = [np.arange(self.parts) if among is None else among], True
        while True:
            groups = [
                g for group in groups for g in np.array_split(group, min(len(group), most // len(groups)))
            ]
            wrong, values = self._try(groups, candidates)
            if all(len(groups[index]) == 1 for index in wrong):
                return np.array([groups[index][0] for index in wrong], dtype=int), values, complete
            complete &= len(wrong) <= most // 2
            groups = [groups[index] for index in wrong[: most // 2]]

    def _try(self, groups: Sequence[Array], candidates: Array) -> tuple[Array, Array]:
        """Give each group of parts each candidate's values; return the groups that fail, and at what."""
        chosen = np.zeros((len(groups), self.parts), dtype=bool)
        for row, group in zip(chosen, groups, strict=True):
            row[group] = True
        rows = np.where(
            np.repeat(chosen, self.origin.size // self.parts, axis=1), candidates[:, None], self.origin
        )
        model, claim = (
            side.reshape(len(candidates), -1)
            for side in self.residuals.sides(self.at(rows.reshape(-1, self.origin.size)))
        )
        fall = self.baseline.claim - np.fmax(claim, model - self.baseline.residual)
        one_sided = (np.isfinite(model) & (claim == -np.inf)) | (np.isfinite(claim) & ~(model > -np.inf))
        stray = self.baseline.excess(model, claim)
        # Rounding is measured at three candidates for each group: the likeliest to show each kind of fault.
        scores = np.where(one_sided, -fall, -np.inf), stray[:_ALTERNATIVES], stray
        best = np.array([np.argmax(score, axis=0) for score in scores])
        picked = rows[best, np.arange(len(groups))]
        evaluated = self.residuals.evaluate(self.at(picked.reshape(-1, self.origin.size)))
        failing = failures(self.residuals, self.baseline, evaluated, self.anchor).reshape(best.shape)
        failing[0] &= self.baseline.mismatched(evaluated)[: len(groups)]
        wrong = np.flatnonzero(failing.any(axis=0))
        return wrong, picked[np.argmax(failing[:, wrong], axis=0), wrong]

    def dependence(self, parts: Array, values: Array) -> tuple[list[str], Array, Array]:
        """Return the earlier variables that change the error in some of ``parts`` though they are no parents;
        for which parts they do; and for which the variable's own other parts do.
        """
        outside = inside = np.zeros(len(parts), dtype=bool)
        if self.factor is None or not len(parts):
            return [], outside, inside
        residuals, names = self.residuals, self.residuals.claim.names
        elsewhere = {
            name: alternatives(residuals, name, self.anchor, residuals.bulk[name]).reshape(
                -1, *self.anchor[name].shape[1:]
            )
            for name in (*names[: names.index(self.name)], self.name)
            if name not in self.parents
        }
        if self.parts > 1:
            inside = self._interacts(parts, values, [{self.name: elsewhere[self.name]}])[0]
        earlier = [{name: rows} for name, rows in elsewhere.items() if name != self.name]
        together = {name: rows for one in earlier for name, rows in one.items()}
        # Moving them all at once may leave the support, so it can only stand in for very many.
        if len(earlier) > 16 and not self._interacts(parts, values, [together]).any():
            earlier = []
        if not earlier:
            return [], outside, inside
        found = self._interacts(parts, values, earlier)
        return (
            [name for name, row in zip(together, found, strict=True) if row.any()],
            found.any(axis=0),
            inside,
        )

    def _interacts(self, parts: Array, values: Array, changes: Sequence[Values]) -> Array:
        """Return, for each of ``changes`` and each part, whether it alters what moving that part does."""
        own = np.zeros((len(parts), self.origin.size), dtype=bool)
        for row, part in zip(own, parts, strict=True):
            row[self.elements([part])] = True
        contexts = [self.anchor]
        count = 2 + _BITS if self.residuals.model.discrete else _ALTERNATIVES
        contexts += [{**self.anchor, **take(change, [k])} for change in changes for k in range(count)]
        points = [
            self.at(np.where(own, value, context[self.name].ravel()), context)
            for context in contexts
            for value in (self.origin, values)
        ]
        evaluated, shape = self.residuals.evaluate(stack(*points)), (len(contexts), 2, len(parts))
        residual = np.where(evaluated.usable, evaluated.residual, np.nan).reshape(shape)
        slopes, allowed = (
            residual[:, 1] - residual[:, 0],
            self.baseline.tolerance(evaluated).reshape(shape).sum(axis=1),
        )
        differs = np.abs(slopes[1:] - slopes[0]) > allowed[1:] + allowed[0]
        return differs.reshape(len(changes), count, -1).any(axis=1)


def alternatives(residuals: Residuals, name: str, anchor: Values, drawn: Array) -> Array:
    """Return a few flat values of a variable that the claim allows, and that differ from the anchor's.

    Draws of a discrete element may all be alike, so it takes the next value up and the next value down.
    """
    rows, origin = drawn.reshape(len(drawn), -1)[: 2 + _BITS].copy(), anchor[name]
    if name in residuals.model.discrete and name in residuals.claim.factors:
        factor = residuals.claim.given(name, anchor)
        if not factor.event_ndim:
            for row, step in zip(rows, (1, -1), strict=False):
                for side in (-step, step):
                    row[:] = np.where(
                        np.isfinite(factor.logpdf(origin + side)).ravel(), origin.ravel() + side, row
                    )
            # Changes to two elements may cancel, so some bit of their positions keeps one of them still.
            bits = np.arange(origin.size) >> np.arange(_BITS)[:, None] & 1
            rows[2:] = np.where(bits, rows[0], rows[2:])
    return rows
