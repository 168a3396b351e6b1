"""Events in exposure under a Gamma population, as the solver sees them.

Every group may have an exposure of its own. But what depends on it is smooth in its logarithm, and so is
worked out on a short lattice of exposures and interpolated.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse, special

from bayes_ppl.core.inputs import Array
from bayes_ppl.distributions.piecewise import Positive
from bayes_ppl.models.hierarchical.pooling import PointFit, pools_completely
from bayes_ppl.models.hierarchical.rates.counts import Counts, Estimate
from bayes_ppl.models.hierarchical.rates.marginals import Rates
from bayes_ppl.models.hierarchical.rates.population import Population
from bayes_ppl.numerics.arrays import slices
from bayes_ppl.numerics.special import log_gamma_density, log_rising, stirling_remainder
from bayes_ppl.numerics.trapezoid import stencil

#: The nearest pole lies pi from the real line, so at this step the interpolation errs by about 1e-16.
_STEP = 1 / 16
#: Up to this count in one group, its log probability keeps nine digits when the terms are summed as written.
_MODEST_COUNT = 100_000
_BLOCK = 1 << 15


class Events(Counts):
    """``theta ~ Gamma(a, rate b)`` with ``a = K`` and ``b = K / m``; ``n``, or ``f``, is the exposure."""

    variable = Positive

    def __init__(self, k: Array, n: Array, repeats: Array) -> None:
        super().__init__(k, n, repeats)
        self.f = n
        self._at_anchor: dict[float, float] = {}

    @property
    def total(self) -> float:
        return float((self.k + 1) @ self.repeats)

    @cached_property
    def _anchor(self) -> float:
        """The pooled rate, kept off 0."""
        return float((self.k @ self.repeats + 0.5) / (self.n @ self.repeats))

    @cached_property
    def _lattice(self) -> tuple[Array, Any]:
        """A few exposures, and the matrix that takes a function of them to its value in each group."""
        exposures, which = np.unique(self.n, return_inverse=True)
        logs = np.log(exposures[exposures > 0])
        nodes = np.arange(logs[0] - 6 * _STEP, logs[-1] + 7 * _STEP, _STEP) if logs.size else logs
        index, weights = which[:, None], np.ones((len(self), 1))
        if len(logs) > len(nodes):
            seen = self.n[:, None] > 0
            index, weights = stencil(nodes, np.log(np.where(self.n > 0, self.n, 1)))
            exposures, index = np.append(0, np.exp(nodes)), (index + 1) * seen
        starts = np.arange(len(self) + 1) * index.shape[1]
        return exposures, sparse.csr_array(
            (weights.ravel(), index.ravel(), starts), (len(self), len(exposures))
        )

    @cached_property
    def _on_lattice(self) -> tuple[Array, Array, Array]:
        """The expected count at each exposure, and how many groups and events it stands for."""
        exposures, matrix = self._lattice
        seen = exposures > 0
        return (
            self._anchor * exposures[seen],
            (self.repeats @ matrix)[seen],
            (self.repeats * self.k @ matrix)[seen],
        )

    def log_likelihood(self, u: Array, v: Array) -> Array:
        """Sum over groups at the pooled rate alone, and add the change from there, which is small."""
        for each in set(v.tolist()) - self._at_anchor.keys():
            self._at_anchor[each] = float(self._by_deviance(self._anchor, np.exp(each)) @ self.repeats)
        expected, groups, events = self._on_lattice
        steps, sizes = (u - np.log(self._anchor)).reshape(-1, 1), np.exp(v).repeat(u.shape[1])[:, None]
        change = np.empty(u.size)
        for part in slices(u.size, len(expected), _BLOCK):
            step, size = steps[part], sizes[part]
            own, pull = expected / (size + expected), size / (size + expected)
            change[part] = _log_mix(pull, own, -step) @ events + size[:, 0] * (
                _log_mix(own, pull, step) @ groups
            )
        return np.array([self._at_anchor[each] for each in v.tolist()])[:, None] - change.reshape(u.shape)

    @cached_property
    def _values(self) -> tuple[Array, Array, Array]:
        """The distinct counts, which one each group has, and the Poisson's peak at each."""
        values, which = np.unique(self.k, return_inverse=True)
        return values, which, log_gamma_density(values, values + 1, 1.0)

    def _by_deviance(self, mean: Any, size: Any) -> Array:
        """Apply Stirling's formula about the posterior mean, so that the huge terms cancel on paper."""
        values, which, peak = self._values
        fixed = (
            peak + stirling_remainder(size + values) - stirling_remainder(size) - np.log1p(values / size) / 2
        )
        k, expected = self.k, mean * self.n
        gap, ratio = (k - expected) / (size + expected), (size + k) / (size + expected)
        counted = np.maximum(k, 1)
        towards = _log_near_1(-size * gap / counted, np.where(k > 0, ratio * expected / counted, 1))
        return fixed[..., which] + k * towards + size * _log_near_1(gap, ratio)

    def each(self, u: Array, v: Array) -> Array:
        result = np.empty((len(u), len(self)))
        modest, log_n = self.k.max() <= _MODEST_COUNT, np.log(np.where(self.n > 0, self.n, 1))
        for each in np.unique(v):
            size, nodes = np.exp(each), np.flatnonzero(v == each)
            fixed = _log_choices(size, self._values[0])[self._values[1]] if modest else 0
            for part in (nodes[some] for some in slices(len(nodes), len(self), _BLOCK)):
                if modest:
                    block = np.log1p(np.exp(u[part, None] - each) * self.n)
                    block *= -(size + self.k)
                    block += (u[part, None] + log_n) * self.k
                    result[part] = block + fixed
                else:
                    result[part] = self._by_deviance(np.exp(u[part, None]), size)
        return result

    def rough_peaks(self, v: Array) -> tuple[Array, Array]:
        """Count each group by its weight K / (K + expected count)."""
        expected, groups, events = self._on_lattice
        pull = 1 / (1 + expected / np.exp(v)[:, None])
        seen, wanted = 1 + pull @ events, 1 + pull @ (groups * expected)
        return np.log(self._anchor * seen / wanted), seen**-0.5

    def link(self, u: Array) -> tuple[Array, Array]:
        return np.exp(u), np.ones_like(u)

    def coefficients(self, u: Array, v: Array) -> tuple[Array, Array]:
        return np.exp(v), np.exp(v) * np.exp(-u)

    def basis(self, start: float, x: Array) -> Array:
        return np.stack([x - start, -np.exp(start) * np.expm1(np.minimum(x - start, 200)), np.ones_like(x)])

    def log_population(self, x: Array, a: Array, b: Array) -> Array:
        return log_gamma_density(np.exp(x), a, b) + x

    def log_given(self, x: float) -> Array:
        return log_gamma_density(self.n * np.exp(x), self.k + 1, 1.0)

    def variance_of_x(self, a: Any, b: Any) -> Any:
        return 1 / a

    def straightened(self, u: Array, side: Array) -> tuple[Array, Array]:
        return u - np.log(self._anchor), np.ones_like(u)

    def noise_share(self, population: Population) -> Array:
        return np.exp(-population.v) / np.minimum(population.width, 1) ** 2

    def moments(self, rates: Rates) -> Array:
        """At a node, a rate has the mean ``pull m + k slope``, with ``slope = m / (K + m exposure)``."""
        exposures, matrix = self._lattice
        population, centre = rates.population, rates.population.mean[-1]
        # Complete pooling is two more nodes, which give m its mean and its variance in the last row.
        m = np.append(np.exp(rates.u), centre + np.sqrt(population.variance[-1]) * np.array([-1, 1]))
        per_size = np.append(np.exp(-rates.v), [0, 0])
        weights = np.append(np.exp(rates.log_weights), [rates.pooled_weight / 2] * 2)
        weights /= weights.sum()
        table = np.empty((len(exposures), 8))
        for row, exposure in zip(table, exposures, strict=True):
            pull = 1 / (1 + m * per_size * exposure)
            slope = m * per_size * pull
            # Less ``centre``, the mean is ``base + (k - centre exposure) slope``, in which nothing cancels.
            base = (m - centre) * pull
            row[:5] = [weights @ each for each in (pull, pull * m, slope, pull * m * slope, slope**2)]
            base, slope = base - weights @ base, slope - row[2]
            row[5:] = weights @ base**2, weights @ (base * slope), weights @ slope**2
        pull, prior, slope, within, per_event, first, cross, second = (matrix @ table).T
        gap = self.k - centre * self.n
        between = np.maximum(first + gap * (2 * cross + gap * second), 0)
        return np.stack(
            [prior + self.k * slope, np.ones(len(self)), within + self.k * per_event + between, pull]
        )

    def obstacle(self) -> str:
        if self.repeats[self.n > 0].sum() < 2:
            return "it needs two groups with exposure"
        return "" if self.k.any() else "no group has an event, so no Gamma population fits best"

    def log_pooled(self) -> float:
        return float(self.log_given(np.log(self.k @ self.repeats / (self.n @ self.repeats))) @ self.repeats)

    def by_moments(self, pooled: float) -> Estimate:
        """Solve ``sum (k - e)^2 / e = J - 1 + room / K`` at the expected counts e; J - 1 is noise."""
        seen = self[self.n > 0]
        expected, noise = pooled * seen.n, seen.repeats.sum() - 1
        scatter, total = (np.square(seen.k - expected) / expected) @ seen.repeats, expected @ seen.repeats
        if scatter <= noise:
            return pooled, np.inf, pools_completely("raw rates", scatter / noise, "sampling noise alone")
        return pooled, (expected * (total - expected)) @ seen.repeats / total / (scatter - noise), ""

    def fit(self, mean: float, size: float, remark: str) -> PointFit:
        theta = mean * (1 + self.k / size) / (1 + mean * self.n / size)
        return PointFit(float(mean), float(mean / np.sqrt(size)), theta, remark)


def _log_choices(size: float, k: Array) -> Array:
    """Return ``log Gamma(size + k) - log Gamma(size) - k log(size) - log(k!)``."""
    return log_rising(size, k) - k * np.log(size) - special.gammaln(k + 1)


def _log_near_1(excess: Array, ratio: Array) -> Array:
    """Return the log of a ``ratio`` that is ``1 + excess``, from whichever is sharper."""
    far = excess < -0.9
    result = np.log1p(np.maximum(excess, -0.9))
    result[far] = np.log(ratio[far])
    return result


def _log_mix(share: Array, rest: Array, step: Array) -> Array:
    """Return ``log(rest + share exp(step))``, where the two shares add up to 1."""
    return _log_near_1(share * np.expm1(step), rest + share * np.exp(step))
