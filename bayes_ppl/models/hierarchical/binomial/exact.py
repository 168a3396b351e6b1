"""The exact posterior of the Beta-Binomial hierarchy."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from bayes_ppl.core import inputs
from bayes_ppl.core.distribution import Shape
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values
from bayes_ppl.core.model import Model
from bayes_ppl.distributions.continuous import Beta
from bayes_ppl.distributions.piecewise import Proportion
from bayes_ppl.models.hierarchical.binomial import empirical
from bayes_ppl.models.hierarchical.binomial.likelihood import distinct
from bayes_ppl.models.hierarchical.binomial.population import Population
from bayes_ppl.models.hierarchical.binomial.predictive import MixedBinomial
from bayes_ppl.models.hierarchical.binomial.rates import Rates, rate_moments, resolved_rows
from bayes_ppl.models.hierarchical.pooling import PointFit, PooledPosterior


class RatesPosterior(PooledPosterior):
    """The concentration, then the population mean given it, then independent Betas given both."""

    quantity = "success rate"
    precision_field = "trials"
    why_shrunk = "it has the fewest trials"

    def __init__(
        self, model: Model, successes: Array, trials: Array, groups: tuple[str, ...], prior: str
    ) -> None:
        self._successes, self._trials = successes, trials
        self._counts, self._pairs = distinct(successes, trials)
        population = self._population = Population(self._counts, prior)
        self.error = population.error + resolved_rows(population)[1]
        super().__init__(
            model,
            {
                "concentration": population.concentration(),
                "population_mean": population.mean_given,
                "theta": self._theta_given,
            },
            marginals={"population_mean": population.population_mean, "theta": self._theta},
            log_evidence=None if prior == "bda3" else population.log_total,
            dims={"theta": ("group",)},
            coords={"group": groups},
        )

    @property
    def names(self) -> tuple[str, ...]:
        return "population_mean", "concentration", "theta"

    @cached_property
    def shapes(self) -> dict[str, Shape]:
        return {"population_mean": (), "concentration": (), "theta": self._pairs.shape}

    def _theta_given(self, population_mean: Array, concentration: Array) -> Beta:
        mean, size, k = population_mean[:, None], concentration[:, None], self._successes
        return Beta(mean * size + k, (1 - mean) * size + (self._trials - k))

    @cached_property
    def _rates(self) -> Rates:
        return Rates(self._population)

    def _theta(self) -> Proportion:
        return self._rates.marginals(self._counts, self._pairs)

    def draw(self, size: int, rng: np.random.Generator) -> dict[str, Array]:
        values = super().draw(size, rng)
        return {name: values[name] for name in self.names}

    def log_density(self, values: Values) -> Array:
        """Return the joint log density from its formula, which holds in the far tails too."""
        mean, size, theta = (np.asarray(values[name], dtype=float) for name in self.names)
        possible = (mean > 0) & (mean < 1) & (size > 0) & (size < np.inf)
        result = np.full(len(mean), -np.inf)
        if possible.any():
            mean, size, theta = mean[possible], size[possible], theta[possible]
            with np.errstate(all="ignore"):
                u, v = special.logit(mean), np.log(size)
                population = self._population.log_joint(u[:, None], v)[:, 0] - self._population.log_total
                rates = self._theta_given(mean, size).logpdf(theta).sum(axis=1)
                result[possible] = population - np.log(mean) - np.log1p(-mean) - v + rates
        return result

    @cached_property
    def shrinkage(self) -> Array:
        """For each group, the posterior mean of K / (K + trials): the weight on the population."""
        return rate_moments(self._population, self._counts)[3][self._pairs]

    @cached_property
    def _new_group(self) -> Proportion:
        return self._rates.marginals(distinct(np.zeros(1), np.zeros(1))[0], 0)

    def new_group(self) -> Proportion:
        return self._new_group

    def predictive(self, trials: int = 1, group: Any = None) -> MixedBinomial:
        """Return the distribution of successes in further ``trials`` of a new group, or of the one named."""
        trials = inputs.count("trials", trials)
        if group is None:
            return MixedBinomial(trials, self.new_group())
        pair = self._pairs[[self._index(group)]]
        return MixedBinomial(trials, self._rates.marginals(self._counts[pair], 0))

    @cached_property
    def point_fits(self) -> dict[str, PointFit]:
        return empirical.point_fits(self._counts, self._pairs)

    def findings(self) -> list[str]:
        empty = int(np.sum(self._trials == 0))
        return [
            f"The population's mean rate has {self._interval(self['population_mean'])}.",
            *self._who_shrinks(),
            *([f"Groups with no trials ({empty:,}) are estimated as a new group is."] if empty else []),
            f"The rate of a new group has {self._interval(self.new_group())}.",
            f"The concentration has {self._interval(self['concentration'])}. Its mean is infinite under "
            "every prior, as no data can rule out complete pooling.",
        ]
