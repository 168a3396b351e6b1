"""The hierarchies by other means, as references for their tests and their accuracy benchmark.

Nothing here shares a node, a range or a formula with the solvers.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import mpmath as mp
import numpy as np
from scipy import integrate, special, stats

import bayes_ppl as bp
from bayes_ppl.core.inputs import Array
from bayes_ppl.numerics.special import log_beta_binomial


def precise_likelihood(model: bp.HierarchicalBinomial, u: float, v: float) -> float:
    """Return the log likelihood at logit mean ``u`` and log concentration ``v``, from 80-digit sums."""
    with mp.workdps(80):
        a, b = (mp.exp(v) / (1 + mp.exp(sign * mp.mpf(u))) for sign in (-1, 1))

        def choices(shape: Any, count: float) -> Any:
            return mp.loggamma(shape + count) - mp.loggamma(shape) - mp.loggamma(mp.mpf(count) + 1)

        pairs = zip(model.successes, model.trials, strict=True)
        return float(sum(choices(a, k) + choices(b, n - k) - choices(a + b, n) for k, n in pairs))


class Rates:
    """Integrals over the Beta-Binomial hierarchy, by SciPy's adaptive tanh-sinh rule within Gauss panels."""

    def __init__(self, model: bp.HierarchicalBinomial) -> None:
        self.model = model
        pairs, self._repeats = np.unique([model.successes, model.trials], axis=1, return_counts=True)
        self._k, self._n = pairs
        self._pooled = np.log((model.successes.sum() + 1) / ((model.trials - model.successes).sum() + 1))
        means = np.append(self._pooled + np.linspace(-3, 3, 31), np.arange(-30.0, 31))
        u, v = np.meshgrid(means, np.arange(-44.0, 76, 2))
        heights = self._log_joint(u, v)
        self._top = heights.max()
        self._edges = v[:, 0][np.convolve(heights.max(axis=1) > self._top - 30, np.ones(3), "same") > 0]
        self._total = self._integral(lambda m, size: 1.0)
        self.log_evidence = float(np.log(self._total) + self._top)

    def _log_joint(self, u: Array, v: Array) -> Array:
        m, rest, size = special.expit(u), special.expit(-u), np.exp(v)
        terms = log_beta_binomial(self._k, self._n, (m * size)[..., None], (rest * size)[..., None])
        prior = size**-1.5 if self.model.prior == "bda3" else (1 + size) ** -2.0
        if self.model.prior in ("logit-normal", "spike-and-slab"):
            d = 1 / (size * m * rest)
            of_d = (1 + d / 8) ** -9.0
            if self.model.prior == "spike-and-slab":
                of_d = (0.8 * (1 + d / 24) ** -17.0 + 0.2 * 200 * (1 + 200 * d / 24) ** -17.0) * 16 / 24
            prior = stats.norm.pdf(u, 0, 6) * of_d * d**2
        return terms @ self._repeats + np.log(m * rest * size * prior + 1e-300)

    def _integral(
        self, function: Callable[[Array, Array], Any], step: float = 0.5, below: float = np.inf
    ) -> float:
        """Integrate ``function(m, K)``, which may jump at ``m = step``, over K up to ``below``."""
        edges = np.unique(np.minimum(self._edges, np.log(below)))
        nodes, weights = np.polynomial.legendre.leggauss(12)
        half = np.diff(edges)[:, None] / 2
        v = (edges[:-1, None] + half * (nodes + 1)).reshape(-1, 1)
        cuts = np.sort([self._pooled - 30, self._pooled, special.logit(step), self._pooled + 30, -30, 30])

        def integrand(u: Array, v: Array) -> Array:
            return np.exp(self._log_joint(u, v) - self._top) * function(special.expit(u), np.exp(v))

        # With huge counts, a row at high concentration is a spike whose width sets the scale of its mass.
        smallest = 1e-11 / np.sqrt(1 + self.model.trials.sum())
        found = integrate.tanhsinh(
            integrand, cuts[:-1], cuts[1:], args=(v,), atol=smallest, rtol=1e-10, minlevel=4, maxlevel=9
        )
        return float(found.integral.sum(axis=1) @ (half * weights).ravel())

    def mean_below(self, x: float) -> float:
        """Return the probability that the population mean is below ``x``."""
        return self._integral(lambda m, size: m < x, step=x) / self._total

    def concentration_below(self, x: float) -> float:
        """Return the probability that the concentration is below ``x``."""
        return self._integral(lambda m, size: 1.0, below=x) / self._total

    def rate_below(self, k: float, n: float, x: float) -> float:
        """Return the probability of a rate below ``x`` in a group of the model with ``k`` of ``n``."""

        def cdf(m: Array, size: Array) -> Array:
            a, b = np.broadcast_arrays(m * size + k, (1 - m) * size + (n - k))
            # SciPy's incomplete Beta is slow at huge shapes, where one skewness term errs by under 1e-8.
            p, huge = a / (a + b), np.minimum(a, b) > 1e7
            sd = np.sqrt(p * (1 - p) / (a + b + 1))
            z = np.clip((x - p) / np.where(huge, sd, 1), -40, 40)
            result = special.ndtr(z - (1 - 2 * p) * sd / np.where(huge, 3 * p * (1 - p), 1) * (z * z - 1))
            result[~huge] = special.betainc(a[~huge], b[~huge], x)
            return result

        return self._integral(cdf, step=x) / self._total

    def expectation(self, function: Callable[[Array, Array], Any]) -> float:
        """Return the posterior mean of a smooth ``function(m, K)``."""
        return self._integral(function) / self._total


class Effects:
    """Integrals over the Normal hierarchy, with every formula in 60-digit arithmetic."""

    def __init__(self, model: bp.HierarchicalNormal) -> None:
        self.model = model
        scales = np.log(np.r_[model.errors, model.spread_scale, model.prior_sd, np.ptp(model.estimates) or 1])
        edges = np.arange(scales.min() - 26, scales.max() + 26)
        nodes, weights = np.polynomial.legendre.leggauss(12)
        with mp.workdps(60):
            heights = np.array([float(self._row(v)[0]) for v in edges])
            lefts = edges[np.convolve(heights > heights.max() - 26, np.ones(3), "same") > 0]
            self._v = (lefts[:, None] + (nodes + 1) / 2).ravel()
            self._rows = [self._row(v) for v in self._v]
            masses = [
                mp.exp(row[0]) * w / 2
                for row, w in zip(self._rows, np.tile(weights, len(lefts)), strict=True)
            ]
            total = sum(masses)
            self._weights = np.array([float(mass / total) for mass in masses])
            self.log_evidence = float(mp.log(total))
        #: Spreads at which ``spread_below`` is exact.
        self.spreads = np.exp(lefts)

    def _row(self, v: float) -> tuple[Any, Any, Any, Any]:
        """Return the log joint density, the mean and variance of mu, and the squared spread.

        The groups are taken one at a time, as by a Kalman filter.
        """
        model, between = self.model, mp.exp(2 * mp.mpf(v))
        mean, variance = mp.mpf(model.prior_mean), mp.mpf(model.prior_sd) ** 2
        density = 2 / mp.pi * mp.exp(v) / model.spread_scale / (1 + between / mp.mpf(model.spread_scale) ** 2)
        squares = 0
        for y, error in zip(model.estimates, model.errors, strict=True):
            noise = between + mp.mpf(error) ** 2
            total, gap = variance + noise, y - mean
            density, squares = density / mp.sqrt(2 * mp.pi * total), squares + gap**2 / total
            mean, variance = mean + gap * variance / total, variance * noise / total
        return mp.log(density) - squares / 2, mean, variance, between

    def spread_below(self, x: float) -> float:
        """Return the probability of a spread below ``x``, one of ``spreads``."""
        return float(self._weights[self._v < np.log(x)].sum())

    def spread_power(self, power: int) -> float:
        """Return a moment of the spread, given groups enough for its far tail not to count."""
        return float(self._weights @ np.exp(power * self._v))

    def mu_below(self, x: float) -> float:
        """Return the probability of a population mean below ``x``."""
        scores = [float((x - mean) / mp.sqrt(variance)) for _, mean, variance, _ in self._rows]
        return float(self._weights @ special.ndtr(scores))

    def below(self, x: float, y: float = 0.0, error: float = 1e200) -> float:
        """Return the probability of an effect below ``x`` in the group with estimate ``y``, or a new one."""
        with mp.workdps(60):
            scores, noise = [], mp.mpf(error) ** 2
            for _, mean, variance, between in self._rows:
                pull = noise / (noise + between)
                scores.append(
                    float((x - (y + pull * (mean - y))) / mp.sqrt(pull * (between + pull * variance)))
                )
        return float(self._weights @ special.ndtr(scores))
