"""From 2x2 tables to estimates of log ratios, with their standard errors.

Each arm's log risk, or log odds, is linearised about a fitted risk. Fitted at the observed risk, that is the
textbook estimate, which fails at a zero cell and is biased wherever events are few, as a study's error then
moves with its estimate. Fitted at the study's pooled effect, it is the working response of penalised
quasi-likelihood (Breslow and Clayton 1993), which needs no correction. That in turn is biased where studies
differ, as it ignores the likelihood's skew; so it is averaged over one sd on each side of the pooled effect.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bayes_ppl.core.inputs import Array
from bayes_ppl.models.hierarchical.normal.empirical import by_moments
from bayes_ppl.models.hierarchical.normal.spread import Estimates

#: If one arm never has an event, the best fit is infinite. A Normal penalty with this sd holds it back.
_PENALTY_SD = 2.0
#: Any effect gives a valid linearisation, so the search for the best need not finish.
_MOST_STEPS, _CLOSE = 200, 1e-10


class Tables(NamedTuple):
    """``events`` and ``totals`` with a row for the treated and one for the controls, and a column a study."""

    events: Array
    totals: Array
    odds: bool

    def informative(self) -> Array:
        """Return which studies say anything about the ratio."""
        some = self.totals.all(axis=0) & self.events.any(axis=0)
        return some & (self.events < self.totals).any(axis=0) if self.odds else some

    def risks(self, effect: Array) -> Array:
        """Return the risks that fit each study best, given its log ratio; they solve a quadratic."""
        ratio, (a, c), (n, m) = np.exp(effect), self.events, self.totals
        if self.odds:
            square, linear = m * (1 - ratio), m + n * ratio + (a + c) * (1 - ratio)
        else:
            square, linear = (n + m) * ratio, m + a + (n + c) * ratio
        risk = 2 * (a + c) / (linear + np.sqrt(np.maximum(linear**2 - 4 * square * (a + c), 0)))
        return np.stack([ratio * risk / (1 + (ratio - 1) * risk * self.odds), risk])

    def linearised(self, risks: Array) -> tuple[Array, Array]:
        """Return the estimates and their standard errors, from the tangent of the link at ``risks``."""
        rest = 1 - risks
        if self.odds:
            link, slope = np.log(risks / rest), 1 / (risks * rest)
        else:
            # An arm in which everyone has the event still leaves doubt about its risk.
            link, slope, rest = np.log(risks), 1 / risks, np.maximum(rest, 0.5 / (self.totals + 1))
        arms = link + slope * (self.events / self.totals - risks)
        return arms[0] - arms[1], np.sqrt((slope**2 * risks * rest / self.totals).sum(axis=0))

    def corrected(self, correction: float) -> tuple[Array, Array]:
        """Return the textbook estimates, with ``correction`` added to each cell of a table with a zero."""
        added = correction * ((self.events == 0) | (self.events == self.totals)).any(axis=0)
        tables = Tables(self.events + added, self.totals + 2 * added, self.odds)
        return tables.linearised(tables.events / tables.totals)

    def averaged(self, effects: Array) -> tuple[Array, Array]:
        """Return the estimates and errors whose score and information are the mean of those at each row."""
        estimates, errors = np.array([self.linearised(self.risks(each)) for each in effects]).swapaxes(0, 1)
        weights = errors**-2
        middle = effects.mean(axis=0)
        scores = (weights * (estimates - effects)).sum(axis=0)
        return middle + scores / weights.sum(axis=0), weights.mean(axis=0) ** -0.5

    def pooled_effects(self) -> Array:
        """Return two rows: each study's log ratio under empirical Bayes, less and plus its sd."""
        effects = np.zeros((2, self.events.shape[1]))
        for step in range(_MOST_STEPS):
            estimates, errors = self.averaged(effects)
            between = by_moments(Estimates(estimates, errors))[0] ** 2 if len(errors) > 1 else 0.0
            weights = 1 / (errors**2 + between)
            mean = weights @ estimates / (weights.sum() + _PENALTY_SD**-2)
            own = between * weights
            move = mean + (estimates - mean) * own + np.outer([-1, 1], errors * np.sqrt(own)) - effects
            # Steps shorten, so that they cannot circle.
            effects += np.clip(move, -1, 1) * (0.8 if step < 30 else 0.4)
            if np.abs(move).max() < _CLOSE:
                break
        return effects
