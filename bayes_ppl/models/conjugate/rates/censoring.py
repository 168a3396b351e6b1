"""Lifetimes of which some are censored on the right."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.answers import Answer
from bayes_ppl.core.fields import Column, field
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values
from bayes_ppl.models.conjugate.model import Conjugate


def _flags(name: str, value: Any) -> Array:
    array = inputs.numbers(name, value)
    inputs.require(name, array, (array == 0) | (array == 1), "be 0 or 1")
    return array


class RightCensored(Conjugate):
    """The data of a model whose ``likelihood`` is that of whole lifetimes, before any is censored."""

    x: Column = field(
        "data", "column", inputs.non_negatives, "the time until each event, or until it was censored"
    )
    censored: Column = field("data", "column", _flags, "1 where the event had not yet happened", default=0)

    outcome = "x"

    def _settle(self) -> None:
        self._set(censored=inputs.one_for_each("censored", self.censored, self.x.size, "times"))
        super()._settle()

    def _predictives(self, posterior: Any) -> Iterator[Answer]:
        yield self._predicted("a new lifetime", posterior.predictive(), censored=[0])

    def log_likelihood(self, values: Values) -> Array:
        lifetime: Any = self.likelihood(values)
        return np.where(self.censored, lifetime.logsf(self.x), lifetime.logpdf(self.x))

    def as_recorded(self, lifetimes: Array, rng: np.random.Generator) -> Array:
        """Censor simulated lifetimes as the real ones were censored.

        A censored unit keeps its end of watching. For another, the end is only known to lie beyond its
        event, and is drawn from the Kaplan-Meier estimate of the ends, given that.
        """
        ends, ties = np.unique(self.x[self.censored > 0], return_counts=True)
        if not ends.size:
            return lifetimes
        watched = self.x.size - np.searchsorted(np.sort(self.x), ends, side="right") + ties
        still_watched = np.append(1.0, np.cumprod(1 - ties / watched))
        level = still_watched[np.searchsorted(ends, self.x)] * rng.random(lifetimes.shape)
        drawn = np.append(ends, np.inf)[np.searchsorted(-still_watched[1:], -level)]
        return np.minimum(lifetimes, np.where(self.censored, self.x, drawn))

    def as_recorded_for_pymc(self, lifetimes: Array, rng: np.random.Generator) -> Array:
        """Censor by Efron's redistribution to the right, which gives the same ends with no estimate.

        A unit that had its event takes the end of a random later unit, and so on until one was censored.
        """
        if not self.censored.any():
            return lifetimes
        order = np.lexsort((self.censored, self.x))
        ends, stops = np.append(self.x[order], np.inf), np.append(self.censored[order] > 0, True)
        places = np.tile(np.argsort(order), len(lifetimes))
        moving = np.flatnonzero(~stops[places])
        while moving.size:
            later = places[moving] + 1
            places[moving] = rng.integers(later, np.maximum(self.x.size, later + 1))
            moving = moving[~stops[places[moving]]]
        return np.minimum(lifetimes, ends[places].reshape(lifetimes.shape))

    def with_observed(self, observed: Array) -> Self:
        """Return this model with other times; a new time that equals an end of watching is censored."""
        at_an_end = np.isin(observed, self.x[self.censored > 0])
        return self.replace(x=observed, censored=np.where(observed == self.x, self.censored, at_an_end))
