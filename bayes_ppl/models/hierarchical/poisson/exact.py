"""The exact posterior of the Gamma-Poisson hierarchy."""

from __future__ import annotations

from typing import Any

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.inputs import Array
from bayes_ppl.distributions.continuous import Gamma
from bayes_ppl.distributions.piecewise import Positive
from bayes_ppl.models.hierarchical.rates.exact import RatesPosterior
from bayes_ppl.models.hierarchical.rates.predictive import MixedPoisson


class EventRates(RatesPosterior):
    """The relative spread, then the population mean given it, then independent Gammas given both."""

    quantity = "events per unit of exposure"
    precision_field = "exposure"
    why_shrunk = "it has the least exposure"
    population, power = ("population_mean", "relative_spread"), -0.5

    def _variation_moments(self) -> tuple[float, float]:
        spreads, weights = np.exp(-self._population.v / 2), self._population.weights
        return weights @ spreads, weights @ np.square(spreads - weights @ spreads)

    def _mean_given(self, relative_spread: Array) -> Positive:
        return self._population.mean_given(relative_spread**-2.0)

    def _theta_given(self, population_mean: Array, relative_spread: Array) -> Gamma:
        size, counts = relative_spread[:, None] ** -2.0, self._counts
        return Gamma(size + counts.k[self._pairs], size / population_mean[:, None] + counts.n[self._pairs])

    def predictive(self, exposure: float | None = None, group: Any = None) -> MixedPoisson:
        """Return the distribution of the events in further ``exposure`` of a new group, or of the one named.

        By default it is the named group's own exposure, or else the median one.
        """
        given = self._precision
        usual = (0 if group is None else given[self._index(group)]) or np.median(given[given > 0])
        exposure = inputs.positive("exposure", usual if exposure is None else exposure)
        return MixedPoisson(exposure=exposure, rate=self._rate_of(group))

    def findings(self) -> list[str]:
        spread = self._interval(self["relative_spread"])
        return [*super().findings(), f"The sd between groups, as a share of their mean rate, has {spread}."]
