"""Successes in further trials, when the rate is known through a table."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import legendre
from scipy import special

from bayes_ppl.core.distribution import Discrete, Shape
from bayes_ppl.core.inputs import Array
from bayes_ppl.distributions.piecewise import Proportion
from bayes_ppl.numerics.chebyshev import ladder
from bayes_ppl.numerics.special import log_beta_density

_NODES, _WEIGHTS = legendre.leggauss(20)


class MixedBinomial(Discrete):
    """Successes in ``trials`` tries that share one ``rate``. Errors are absolute, as are the rate's."""

    trials: int
    rate: Proportion

    @property
    def shape(self) -> Shape:
        return ()

    def support(self) -> tuple[Any, Any]:
        return 0, self.trials

    def _average(self, function: Callable[[Any, Array], Array], a: float, b: float) -> float:
        """Average ``function`` of the rate's logit under a Beta(a, b), on panels that resolve both."""
        own = ladder(np.log(a / b), np.sqrt(1 / a + 1 / b) / 2, 20 * np.sqrt(1 / a + 1 / b) + 20 / min(a, b))
        breaks = np.unique(np.clip(np.append(own, self.rate.panels.breaks(self.rate.which)), own[0], own[-1]))
        half = np.diff(breaks)[:, None] / 2
        x = breaks[:-1, None] + half * (_NODES + 1)
        t, rest = special.expit(x), special.expit(-x)
        weights = np.exp(log_beta_density(t, a, b, rest)) * t * rest * half * _WEIGHTS
        return float(np.sum(weights * function(self.rate.which, x)) / weights.sum())

    def _below(self, k: float) -> float:
        """Use that at most k successes means a rate below an independent Beta(k + 1, n - k)."""
        if not 0 <= k < self.trials:
            return float(np.heaviside(k, 1))
        return self._average(self.rate.panels.cdf, k + 1, self.trials - k)

    def _exactly(self, k: float) -> float:
        n = self.trials
        if k in (0, n):
            return self._below(0) if k == 0 else 1 - self._below(n - 1)
        # The Binomial probability is the density of the logit of a Beta(k, n - k), times this factor.
        return self._average(self.rate.panels.pdf, k, n - k) * n / (k * (n - k))

    @np.errstate(divide="ignore")
    def logpdf(self, x: Any) -> Any:
        ok, k = self.possible(x)
        return np.where(ok, np.log(_once_each(self._exactly, k)), -np.inf)[()]

    def cdf(self, x: Any) -> Any:
        return _once_each(self._below, np.floor(x))[()]

    def mean(self) -> Any:
        return self.trials * self.rate.mean()

    def var(self) -> Any:
        return self.mean() * (1 - self.rate.mean()) + self.trials * (self.trials - 1.0) * self.rate.var()

    def mode(self) -> Any:
        points = np.append(
            np.round(self.trials * self.rate.ppf(np.linspace(0.01, 0.99, 25))), [0, self.trials]
        )
        while True:
            points = np.unique(points)
            best = int(np.argmax(self.logpdf(points)))
            left, peak, right = points[np.clip([best - 1, best, best + 1], 0, len(points) - 1)]
            if max(peak - left, right - peak) <= 1:
                return peak
            points = np.round([np.linspace(left, peak, 4), np.linspace(peak, right, 4)])

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        return np.asarray(rng.binomial(self.trials, self.rate.draw(rng, shape)))


def _once_each(function: Callable[[float], float], x: Array) -> Array:
    values, which = np.unique(x, return_inverse=True)
    return np.array([function(float(value)) for value in values])[which.ravel()].reshape(np.shape(x))
