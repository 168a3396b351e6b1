"""What the Beta-Binomial hierarchy reports, by formulas that share nothing with its solver."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import special

from bayes_ppl.core.answers import Answer, Expectation
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values
from bayes_ppl.models.hierarchical.answers import Definitions
from bayes_ppl.models.hierarchical.pooling import PooledPosterior


class RateDefinitions(Definitions):
    """``k`` successes in ``n`` trials. A Beta of mean m and concentration K has variance m(1 - m)/(K + 1)."""

    def __init__(self, k: Array, n: Array) -> None:
        self.k, self.n = k, n
        self.raw = np.divide(k, n, out=np.full(len(k), np.nan), where=n > 0)
        self.design = {"trials": max(round(n.mean()), 2)}
        self.rounding = 1e-13 * n.sum()
        self._can_fit = np.count_nonzero(n) > 1 and np.any((k > 0) & (k < n))

    def answers(self, posterior: PooledPosterior) -> Iterator[Answer]:
        yield from super().answers(posterior)
        # No successes and no failures have formulas of their own, and are rare among many trials.
        k = np.arange(4)

        def events(values: Values, rng: np.random.Generator) -> Array:
            # Events, not their probabilities: a rare rate's cube owes its mean to draws too rare to see.
            return rng.binomial(3, self.new_group(values, rng))[:, None] == k

        yield Expectation("the predictive probabilities of 3 trials", posterior.predictive(3).pdf(k), events)

    def weight(self, mean: float, spread: float) -> Array:
        if spread == 0:
            return np.ones(len(self.n))
        size = mean * (1 - mean) / spread**2 - 1
        return size / (size + self.n)

    def drawn_weight(self, values: Values, groups: Array) -> Array:
        size = values["concentration"][:, None]
        return size / (size + self.n[groups])

    def pooled(self) -> float:
        return self.k.sum() / self.n.sum() if self.n.any() else np.nan

    def by_moments(self) -> tuple[float, float]:
        if not self._can_fit:
            return np.nan, np.nan
        n, raw, mean = self.n[self.n > 0], self.raw[self.n > 0], self.pooled()
        # Pearson's statistic has expectation sum (1 - n / N) (1 + (n - 1) correlation).
        pearson, leverage = n @ (raw - mean) ** 2 / (mean * (1 - mean)), (n.sum() - n) / n.sum()
        correlation = max(pearson - (len(n) - 1), 0) / (leverage @ (n - 1))
        return (mean, np.sqrt(correlation * mean * (1 - mean))) if correlation < 1 else (np.nan, np.nan)

    def log_likelihood(self, mean: float, spread: float) -> float:
        if not self._can_fit:
            return np.nan
        if not spread**2 < mean * (1 - mean):
            return -np.inf
        k, f, step = self.k, self.n - self.k, spread**2 / (mean * (1 - mean) - spread**2)
        return log_urn(mean, step, k) + log_urn(1 - mean, step, f) - log_urn(1.0, step, self.n)

    def new_group(self, values: Values, rng: np.random.Generator) -> Array:
        mean, size = values["population_mean"], values["concentration"]
        return rng.beta(mean * size, (1 - mean) * size)

    def observe(self, theta: Array, values: Values, rng: np.random.Generator) -> Array:
        return rng.binomial(int(self.design["trials"]), theta)


def log_urn(start: float, step: float, counts: Array) -> float:
    """Return the sum over ``counts`` of ``log(start (start + step) ... (start + (count - 1) step))``."""
    shape = start / step if step else np.inf
    if shape < 1e3:
        growth = special.gammaln(shape + counts) - special.gammaln(shape) - counts * np.log(shape)
    elif shape < np.inf:  # by Stirling's series, as the log-gamma values would cancel
        end = shape + counts
        growth = (end - 0.5) * np.log1p(counts / shape) - counts - counts / end / shape / 12
    else:
        growth = 0 * counts
    return float(np.sum(growth + counts * np.log(start)))
