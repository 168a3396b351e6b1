"""Successes in trials under a Beta population, as the solver sees them."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from bayes_ppl.core.inputs import Array
from bayes_ppl.distributions.piecewise import Proportion
from bayes_ppl.models.hierarchical.binomial.likelihood import BetaBinomialLikelihood
from bayes_ppl.models.hierarchical.pooling import PointFit, pools_completely
from bayes_ppl.models.hierarchical.rates.counts import Estimate
from bayes_ppl.models.hierarchical.rates.marginals import Rates
from bayes_ppl.models.hierarchical.rates.population import Population
from bayes_ppl.numerics.arrays import slices
from bayes_ppl.numerics.special import log_beta_density, log_binomial


class Successes(BetaBinomialLikelihood):
    """``theta ~ Beta(a, b)`` with ``a = K m`` and ``b = K (1 - m)``."""

    variable = Proportion

    @property
    def total(self) -> float:
        return float(self.n @ self.repeats)

    def rough_peaks(self, v: Array) -> tuple[Array, Array]:
        """Count n trials as n (K + 1) / (K + n)."""
        columns = np.stack([self.k, self.f]) * self.repeats
        k, f = 1 + np.transpose(
            [columns @ ((size + 1) / (size + np.maximum(self.n, 1))) for size in np.exp(v)]
        )
        # Without trials the default prior's rows have two peaks, and a climb from the valley would stall.
        return np.log(k / f) if self.n.any() else np.ones(len(v)), np.sqrt(1 / k + 1 / f)

    def link(self, u: Array) -> tuple[Array, Array]:
        return special.expit(u), special.expit(-u)

    def coefficients(self, u: Array, v: Array) -> tuple[Array, Array]:
        return np.exp(v) * special.expit(u), np.exp(v) * special.expit(-u)

    def basis(self, start: float, x: Array) -> Array:
        return np.stack([_log_growth(start, x), _log_growth(-start, -x), np.ones_like(x)])

    def log_population(self, x: Array, a: Array, b: Array) -> Array:
        rate, rest = self.link(x)
        return log_beta_density(rate, a, b, rest) + np.log(rate * rest)

    def log_given(self, x: float) -> Array:
        return log_binomial(self.k, self.n, special.expit(x), special.expit(-x))

    def variance_of_x(self, a: Any, b: Any) -> Any:
        return 1 / a + 1 / b

    def straightened(self, u: Array, side: Array) -> tuple[Array, Array]:
        """Return twice the angle arcsin(sqrt(m)), measured from the nearer end."""
        return 2 * side * np.arctan(np.exp(side * u / 2)), 1 / (2 * np.cosh(u / 2))

    def noise_share(self, population: Population) -> Array:
        return population.mean * population.rest / (1 + np.exp(population.v)) / population.variance

    def moments(self, rates: Rates) -> Array:
        population = rates.population
        size, weights = np.exp(population.v), population.weights
        result = np.empty((4, len(self)))
        for part in slices(len(self), len(size), 1 << 15):
            k, f, n = (each[part, None] for each in (self.k, self.f, self.n))
            total = size + n
            p = (size * population.mean + k) / total
            q = (size * population.rest + f) / total
            pull = size / total
            mean, rest = p @ weights, q @ weights
            between = np.where((mean < 0.5)[:, None], p - mean[:, None], q - rest[:, None]) ** 2
            within = (p * q + total * pull**2 * population.variance) / (total + 1)
            result[:, part] = mean, rest, (within + between) @ weights, pull @ weights
        return result

    def obstacle(self) -> str:
        if self.repeats[self.n > 0].sum() < 2:
            return "it needs two groups with trials"
        if not np.any((self.k > 0) & (self.f > 0)):
            return "no group has both a success and a failure, so no Beta population fits best"
        return ""

    def by_moments(self, pooled: float) -> Estimate:
        """Solve ``sum n (k/n - p)^2 = p (1 - p) (J - 1 + room / (K + 1))``, allowing for Binomial noise."""
        tried = self[self.n > 0]
        total, noise = tried.n @ tried.repeats, tried.repeats.sum() - 1
        scatter = (np.square(tried.k - tried.n * pooled) / tried.n) @ tried.repeats / (pooled * (1 - pooled))
        room = (tried.n * (total - tried.n)) @ tried.repeats / total - noise
        if scatter <= noise:
            return pooled, np.inf, pools_completely("raw rates", scatter / noise, "sampling noise alone")
        if scatter - noise >= room:
            return np.nan, np.nan, "has no solution: the raw rates vary more than any Beta population allows."
        return pooled, room / (scatter - noise) - 1, ""

    def fit(self, mean: float, size: float, remark: str) -> PointFit:
        theta = mean / (1 + self.n / size) + self.k / (size + self.n)
        return PointFit(float(mean), float(np.sqrt(mean * (1 - mean) / (size + 1))), theta, remark)


def _log_growth(start: float, x: Array) -> Array:
    """Return ``log(expit(x) / expit(start))``, to full relative precision when the two are close."""
    near = -np.log1p(special.expit(-start) * np.expm1(np.clip(start - x, -1, 1)))
    return np.where(np.abs(x - start) < 1, near, special.log_expit(x) - special.log_expit(start))
