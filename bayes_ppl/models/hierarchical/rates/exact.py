"""The exact posterior of a hierarchy of rates."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values
from bayes_ppl.distributions.piecewise import Positive
from bayes_ppl.models.hierarchical.model import Hierarchy
from bayes_ppl.models.hierarchical.pooling import PointFit, PooledPosterior
from bayes_ppl.models.hierarchical.rates import empirical
from bayes_ppl.models.hierarchical.rates.counts import Counts, Hyperprior
from bayes_ppl.models.hierarchical.rates.marginals import Rates, resolved_rows
from bayes_ppl.models.hierarchical.rates.population import Population


class RatesPosterior(PooledPosterior):
    """How much groups differ, then the population mean given that, then independent rates given both."""

    #: The power of the concentration K that the second of ``population`` is; it says how much groups differ.
    power: ClassVar[float]

    def __init__(
        self, model: Hierarchy, counts: Counts, pairs: Array, prior: Hyperprior, proper: bool
    ) -> None:
        self._counts, self._pairs = counts, pairs
        population = self._population = Population(counts, prior)
        self.error = population.error + resolved_rows(population)[1]
        super().__init__(
            model,
            {
                self.population[1]: population.power_of_concentration(self.power, self._variation_moments),
                "population_mean": self._mean_given,
                "theta": self._theta_given,
            },
            marginals={"population_mean": population.population_mean, "theta": self._theta},
            log_evidence=population.log_total if proper else None,
        )

    #: The factors, whose arguments name the variables that they take.
    _mean_given: Callable[..., Distribution]
    _theta_given: Callable[..., Distribution]

    @abstractmethod
    def _variation_moments(self) -> tuple[float, float]:
        """Return the mean and the variance of that power of K."""

    @cached_property
    def _rates(self) -> Rates:
        return Rates(self._population)

    def _theta(self) -> Positive:
        return self._rates.marginals(self._counts, self._pairs)

    def draw(self, size: int, rng: np.random.Generator) -> dict[str, Array]:
        values = super().draw(size, rng)
        return {name: values[name] for name in self.names}

    def log_density(self, values: Values) -> Array:
        """Return the joint log density from its formula, which holds in the far tails too."""
        mean, variation, theta = (np.asarray(values[name], dtype=float) for name in self.names)
        population, top = self._population, self["population_mean"].support()[1]
        possible = (mean > 0) & (mean < top) & (variation > 0) & (variation < np.inf)
        result = np.full(len(mean), -np.inf)
        if possible.any():
            mean, variation, theta = mean[possible], variation[possible], theta[possible]
            with np.errstate(all="ignore"):
                rest = 1 - mean / top
                u, v = np.log(mean / rest), np.log(variation) / self.power
                density = population.log_joint(u[:, None], v)[:, 0] + population.prior.of_row(v)
                density -= np.log(mean * rest) + np.log(abs(self.power) * variation) + population.log_total
                result[possible] = density + self._theta_given(mean, variation).logpdf(theta).sum(axis=1)
        return result

    @cached_property
    def shrinkage(self) -> Array:
        return self._counts.moments(self._rates)[3][self._pairs]

    @cached_property
    def _new_group(self) -> Positive:
        return self._rates.marginals(self._counts.distinct(np.zeros(1), np.zeros(1))[0], 0)

    def new_group(self) -> Positive:
        return self._new_group

    def _rate_of(self, group: Any) -> Positive:
        """Return the distribution of the rate of the group named, or for None of a new one."""
        if group is None:
            return self.new_group()
        return self._rates.marginals(self._counts[self._pairs[[self._index(group)]]], 0)

    @cached_property
    def point_fits(self) -> dict[str, PointFit]:
        return empirical.point_fits(self._counts, self._pairs)

    def findings(self) -> list[str]:
        empty = int(self._counts.repeats[self._counts.n == 0].sum())
        unseen = f"Groups with no {self.precision_field} ({empty:,}) are estimated as a new group is."
        return [
            f"The population's mean rate{self.model.about('of')} has "
            f"{self._interval(self['population_mean'])}.",
            *self._who_shrinks(),
            *([unseen] if empty else []),
            f"The rate of a new group has {self._interval(self.new_group())}.",
        ]
