"""Successes in trials under a Beta population, as the solver sees them."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from bayes_ppl.core.inputs import Array
from bayes_ppl.distributions.piecewise import Proportion
from bayes_ppl.models.hierarchical.pooling import PointFit, pools_completely
from bayes_ppl.models.hierarchical.rates.counts import Counts, Estimate
from bayes_ppl.models.hierarchical.rates.marginals import Rates
from bayes_ppl.models.hierarchical.rates.population import Population
from bayes_ppl.numerics.arrays import slices
from bayes_ppl.numerics.special import log_beta_density, log_binomial, stirling_remainder

#: Up to these many trials in one group and in all, rounding spares differences of log-gamma values.
_MODEST_TRIALS, _MODEST_TOTAL = 50_000, 1e9
_BLOCK = 1 << 14


class Successes(Counts):
    """``theta ~ Beta(a, b)`` with ``a = K m`` and ``b = K (1 - m)``; ``f`` are the failures."""

    variable = Proportion

    def __init__(self, k: Array, n: Array, repeats: Array) -> None:
        super().__init__(k, n, repeats)
        self.f = n - k
        self._modest = n.max() <= min(_MODEST_TRIALS, _MODEST_TOTAL / repeats.sum())

    @cached_property
    def _values(self) -> list[tuple[Array, Array, Array]]:
        """For k, f and n: the distinct values, which one each pair has, and how many groups have each."""
        found = (np.unique(column, return_inverse=True) for column in (self.k, self.f, self.n))
        return [(values, which, np.bincount(which, self.repeats)) for values, which in found]

    def log_likelihood(self, u: Array, v: Array) -> Array:
        if not self._modest:
            flat_u, flat_v = u.ravel(), np.repeat(v, u.shape[1])
            each = (self.each(flat_u[part], flat_v[part]) for part in slices(u.size, len(self), _BLOCK))
            return np.concatenate([block @ self.repeats for block in each]).reshape(u.shape)
        # Terms in k, in f and in n are summed apart, each in the form that keeps those sums small.
        result, m, rest, size = np.empty(u.shape), special.expit(u), special.expit(-u), np.exp(v)[:, None]
        low = size[:, 0] < self.n.max() / 30
        for rows, term in ((low, _log_choices), (~low, _log_excess)):
            if rows.any():
                shapes = size[rows] * m[rows], size[rows] * rest[rows], size[rows]
                first, second, both = (self._sum(term, *each) for each in enumerate(shapes))
                result[rows] = first + second - both
        result[~low] += self._log_shared(m[~low], rest[~low])
        return result

    def _sum(self, term: Callable[[Array, Array], Array], column: int, shape: Array) -> Array:
        values, _, groups = self._values[column]
        flat = shape.ravel()
        sums = [term(flat[part], values) @ groups for part in slices(flat.size, len(values), _BLOCK)]
        return np.concatenate(sums).reshape(shape.shape)

    def log_pooled(self) -> float:
        k, n, _ = self._totals
        return float(self._log_shared(k / n, (n - k) / n))

    def _log_shared(self, rate: Any, rest: Any) -> Array:
        """Return the log probability of all the data if every group has one ``rate``, or ``1 - rest``."""
        k, n, given_total = self._totals
        return log_binomial(k, n, rate, rest) + given_total

    @cached_property
    def _totals(self) -> tuple[float, float, float]:
        """All successes, all trials, and the log probability that so many fall to the groups as they did."""
        k, n = float(self.k @ self.repeats), float(self.n @ self.repeats)
        rate, rest = (k + 0.5) / (n + 1), (n - k + 0.5) / (n + 1)
        return k, n, log_binomial(self.k, self.n, rate, rest) @ self.repeats - log_binomial(k, n, rate, rest)

    def each(self, u: Array, v: Array) -> Array:
        m, rest, size = special.expit(u), special.expit(-u), np.exp(v)
        if self._modest:
            first, second, both = (
                np.take(_log_choices(shape, values), which, axis=1)
                for shape, (values, which, _) in zip((size * m, size * rest, size), self._values, strict=True)
            )
            first += second
            first -= both
            return first
        result = np.empty((len(u), len(self)))
        for rows in slices(len(u), len(self), _BLOCK):
            for pairs in slices(len(self), 1, _BLOCK):
                result[rows, pairs] = self._by_deviance(pairs, *(x[rows, None] for x in (m, rest, size)))
        return result

    @cached_property
    def _raw(self) -> Array:
        """Each raw rate and its complement, the same with 1 in place of 0, and the Binomial's peak."""
        rates = np.where(self.n > 0, np.stack([self.k, self.f]) / np.maximum(self.n, 1), 0.5)
        return np.stack([*rates, *np.where(rates > 0, rates, 1), log_binomial(self.k, self.n, *rates)])

    def _by_deviance(self, part: slice, m: Array, m_rest: Array, size: Array) -> Array:
        """Apply Stirling's formula about the posterior mean, so that the huge terms cancel on paper."""
        k, f, n, r, r_rest, *divisors, peak = (each[part] for each in (self.k, self.f, self.n, *self._raw))
        total = size + n
        gap = (m * r_rest - m_rest * r) / total
        value = peak - _remainder(total) - np.log1p(n / size) / 2
        for count, mean, raw, sign in ((k, m, divisors[0], 1), (f, m_rest, divisors[1], -1)):
            before = size * mean
            after = before + count
            value += count * _log_ratio(gap * (sign * size) / raw, after, total, raw)
            value += (before - 0.5) * _log_ratio(gap * (-sign / mean) * n, after, total, mean)
            value += _remainder(after)
        return value - (_remainder(size * m) + _remainder(size * m_rest) - _remainder(size))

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


def _log_choices(shape: Array, count: Array) -> Array:
    """Return ``log Gamma(shape + count) - log Gamma(shape) - log(count!)``, with a row for each shape."""
    result, large = np.empty((len(shape), len(count))), shape > _MODEST_TRIALS
    result[~large] = special.gammaln(shape[~large, None] + count) - special.gammaln(shape[~large, None])
    if large.any():
        result[large] = _log_excess(shape[large], count) + count * np.log(shape[large, None])
    result -= special.gammaln(count + 1)
    return result


def _log_excess(shape: Array, count: Array) -> Array:
    """Return ``log Gamma(shape + count) - log Gamma(shape) - count log(shape)``, a row for each shape."""
    shape = shape[:, None]
    total = shape + count
    return (total - 0.5) * np.log1p(count / shape) - count + _remainder(total) - _remainder(shape)


def _log_ratio(excess: Array, after: Array, total: Array, bottom: Array) -> Array:
    """Return ``log(after / total / bottom)``, a ratio that is ``1 + excess``, from whichever is sharper."""
    if excess.min() > -0.99:
        return np.log1p(excess, out=excess)
    return np.where(excess > -0.99, np.log1p(np.maximum(excess, -0.99)), np.log(after / total / bottom))


def _remainder(a: Array) -> Array:
    """Return Stirling's remainder, by its first term alone where the second is below 1e-13."""
    result = (1 / 12) / a
    if a.min() < 3000:
        result[a < 3000] = stirling_remainder(a[a < 3000])
    return result
