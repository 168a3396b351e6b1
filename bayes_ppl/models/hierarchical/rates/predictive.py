"""Further counts, when the rate is known through a table."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import legendre
from scipy import special

from bayes_ppl.core.distribution import Discrete, Shape
from bayes_ppl.core.inputs import Array
from bayes_ppl.distributions.discrete import Poisson
from bayes_ppl.distributions.piecewise import Positive
from bayes_ppl.numerics.chebyshev import ladder
from bayes_ppl.numerics.special import log_beta_density, log_gamma_density

_NODES, _WEIGHTS = legendre.leggauss(20)


class _MixedCount(Discrete):
    """A count whose ``rate`` is uncertain. Errors are absolute, as are the rate's."""

    rate: Positive

    shape = ()

    @abstractmethod
    def _below(self, k: float) -> float:
        """Return the probability of at most ``k``."""

    @abstractmethod
    def _exactly(self, k: float) -> float:
        """Return the probability of ``k``."""

    def _average(
        self, function: Callable[[Any, Array], Array], own: Array, density: Callable[[Array], Array]
    ) -> float:
        """Average ``function`` of the rate's logit or log under a ``density`` with breaks ``own``."""
        breaks = np.unique(np.clip(np.append(own, self.rate.panels.breaks(self.rate.which)), own[0], own[-1]))
        half = np.diff(breaks)[:, None] / 2
        x = breaks[:-1, None] + half * (_NODES + 1)
        weights = density(x) * half * _WEIGHTS
        return float(np.sum(weights * function(self.rate.which, x)) / weights.sum())

    @np.errstate(divide="ignore")
    def logpdf(self, x: Any) -> Any:
        ok, k = self.possible(x)
        return np.where(ok, np.log(_once_each(self._exactly, k)), -np.inf)[()]

    def cdf(self, x: Any) -> Any:
        return _once_each(self._below, np.floor(x))[()]

    def mode(self) -> Any:
        points = np.round(self.mean() / self.rate.mean() * self.rate.ppf(np.linspace(0.01, 0.99, 25)))
        return self._peak_among(np.append(points, [end for end in self.support() if end < np.inf]))


class MixedBinomial(_MixedCount):
    """Successes in ``trials`` tries that share one rate."""

    trials: int

    def support(self) -> tuple[Any, Any]:
        return 0, self.trials

    def _under_beta(self, function: Callable[[Any, Array], Array], a: float, b: float) -> float:
        def density(x: Array) -> Array:
            t, rest = special.expit(x), special.expit(-x)
            return np.exp(log_beta_density(t, a, b, rest)) * t * rest

        width = np.sqrt(1 / a + 1 / b)
        return self._average(function, ladder(np.log(a / b), width / 2, 20 * width + 20 / min(a, b)), density)

    def _below(self, k: float) -> float:
        """Use that at most k successes means a rate below an independent Beta(k + 1, n - k)."""
        if not 0 <= k < self.trials:
            return float(np.heaviside(k, 1))
        return self._under_beta(self.rate.panels.cdf, k + 1, self.trials - k)

    def _exactly(self, k: float) -> float:
        n = self.trials
        if k in (0, n):
            return self._below(0) if k == 0 else 1 - self._below(n - 1)
        # The Binomial probability is the density of the logit of a Beta(k, n - k), times this factor.
        return self._under_beta(self.rate.panels.pdf, k, n - k) * n / (k * (n - k))

    def mean(self) -> Any:
        return self.trials * self.rate.mean()

    def var(self) -> Any:
        return self.mean() * (1 - self.rate.mean()) + self.trials * (self.trials - 1.0) * self.rate.var()

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        return np.asarray(rng.binomial(self.trials, self.rate.draw(rng, shape)))


class MixedPoisson(_MixedCount):
    """Events in so much ``exposure``."""

    exposure: float

    def _under_gamma(self, function: Callable[[Any, Array], Array], a: float) -> float:
        own = ladder(np.log(a / self.exposure), a**-0.5 / 2, 20 * a**-0.5 + 20 / a)
        return self._average(
            function, own, lambda x: np.exp(log_gamma_density(np.exp(x), a, self.exposure) + x)
        )

    def _below(self, k: float) -> float:
        """Use that at most k events means a rate below an independent Gamma(k + 1, exposure)."""
        return (
            self._under_gamma(self.rate.panels.cdf, k + 1) if 0 <= k < np.inf else float(np.heaviside(k, 1))
        )

    def _exactly(self, k: float) -> float:
        # The Poisson probability is the density of the log of a Gamma(k, exposure), over k.
        return self._under_gamma(self.rate.panels.pdf, k) / k if k else self._below(0)

    def mean(self) -> Any:
        return self.exposure * self.rate.mean()

    def var(self) -> Any:
        return self.mean() + self.exposure**2 * self.rate.var()

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        return Poisson(self.exposure * self.rate.draw(rng, shape)).draw(rng, shape)


def _once_each(function: Callable[[float], float], x: Array) -> Array:
    values, which = np.unique(x, return_inverse=True)
    return np.array([function(float(value)) for value in values])[which.ravel()].reshape(np.shape(x))
