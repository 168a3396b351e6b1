"""The exact posterior of the Beta-Binomial hierarchy."""

from __future__ import annotations

from typing import Any

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.inputs import Array
from bayes_ppl.distributions.continuous import Beta
from bayes_ppl.distributions.piecewise import Positive
from bayes_ppl.models.hierarchical.rates.exact import RatesPosterior
from bayes_ppl.models.hierarchical.rates.predictive import MixedBinomial


class SuccessRates(RatesPosterior):
    """The concentration, then the population mean given it, then independent Betas given both."""

    quantity = "success rate"
    precision_field = "trials"
    why_shrunk = "it has the fewest trials"
    population, power = ("population_mean", "concentration"), 1.0

    def _variation_moments(self) -> tuple[float, float]:
        return np.inf, np.inf

    def _mean_given(self, concentration: Array) -> Positive:
        return self._population.mean_given(concentration)

    def _theta_given(self, population_mean: Array, concentration: Array) -> Beta:
        mean, size, counts = population_mean[:, None], concentration[:, None], self._counts
        return Beta(mean * size + counts.k[self._pairs], (1 - mean) * size + counts.f[self._pairs])

    def predictive(self, trials: int = 1, group: Any = None) -> MixedBinomial:
        """Return the distribution of successes in further ``trials`` of a new group, or of the one named."""
        return MixedBinomial(trials=inputs.count("trials", trials), rate=self._rate_of(group))

    def findings(self) -> list[str]:
        return [
            *super().findings(),
            f"The concentration has {self._interval(self['concentration'])}. Its mean is infinite under "
            "every prior, as no data can rule out complete pooling.",
        ]
