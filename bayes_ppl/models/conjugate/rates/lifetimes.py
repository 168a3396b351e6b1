"""Lifetimes with a Weibull likelihood of known shape, some of which may be censored on the right."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.fields import Column, field
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values
from bayes_ppl.distributions.lifetimes import BetaPrime, Weibull
from bayes_ppl.models.conjugate.model import non_negatives, one_for_each
from bayes_ppl.models.conjugate.rates.gamma_prior import GammaPrior

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable


def _flags(name: str, value: Any) -> Array:
    array = inputs.numbers(name, value)
    inputs.require(name, array, (array == 0) | (array == 1), "be 0 or 1")
    return array


class Lifetimes(GammaPrior):
    """A lifetime outlasts x with probability ``exp(-rate * x ** power)``."""

    x: Column = field("data", "column", non_negatives, "the time until each event, or until watching ended")
    censored: Column = field("data", "column", _flags, "1 where the event had not yet happened", default=0)

    outcome = "x"

    @property
    @abstractmethod
    def _power(self) -> float:
        """The known Weibull shape."""

    def _settle(self) -> None:
        self._set(censored=one_for_each("censored", self.censored, self.x.size, "times"))
        super()._settle()

    def _totals(self) -> tuple[float, float]:
        return self.x.size - float(self.censored.sum()), float(np.sum(self.x**self._power))

    def _predictive(self, shape: float, rate: float) -> Callable[..., BetaPrime]:
        return lambda: BetaPrime(1.0, shape, rate, self._power)

    def _pymc_censor(self, log_hazard: TensorVariable) -> None:
        """Turn each censored time's density into its survival probability: the density over the hazard.

        ``pm.Censored`` goes by way of the CDF, and so takes a survival below 1e-308 for an impossible one.
        """
        import pymc as pm

        pm.Potential("censoring", -(self._data("censored") * log_hazard).sum())

    def likelihood(self, values: Values) -> Weibull:
        """Return the distribution of the whole lifetimes, before any is censored."""
        return Weibull(self._power, values["rate"][:, None])

    def log_likelihood(self, values: Values) -> Array:
        lifetime = self.likelihood(values)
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

    def with_observed(self, observed: Array) -> Self:
        """Return this model with other times; a new time that equals an end of watching is censored."""
        at_an_end = np.isin(observed, self.x[self.censored > 0])
        return self.replace(x=observed, censored=np.where(observed == self.x, self.censored, at_an_end))
