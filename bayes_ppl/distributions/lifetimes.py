"""Distributions of waiting times and other positive amounts."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from bayes_ppl.core.distribution import Distribution, NonNegative, Shape
from bayes_ppl.core.inputs import Array
from bayes_ppl.distributions.continuous import Gamma
from bayes_ppl.numerics.special import beta_below, log_beta_density, log_ratio, log_rising, log_standard_gamma


class Weibull(NonNegative):
    """A time that exceeds x with probability ``exp(-rate * x ** power)``; exponential at power 1."""

    power: Any
    rate: Any

    @np.errstate(over="ignore")
    def logsf(self, x: Any) -> Any:
        """Return the log probability of more than ``x``."""
        return -self.rate * np.maximum(x, 0.0) ** self.power

    @np.errstate(all="ignore")
    def logpdf(self, x: Any) -> Any:
        value = np.log(self.power * self.rate) + special.xlogy(self.power - 1, x) + self.logsf(x)
        return np.where(np.less(x, 0) | np.isinf(x), -np.inf, value)[()]

    def cdf(self, x: Any) -> Any:
        return -np.expm1(self.logsf(x))

    def sf(self, x: Any) -> Any:
        return np.exp(self.logsf(x))

    @np.errstate(divide="ignore", over="ignore")
    def ppf(self, q: Any) -> Any:
        return Gamma(1.0, self.rate).ppf(q) ** (1 / self.power)

    @np.errstate(over="ignore")
    def mean(self) -> Any:
        return np.exp(special.gammaln(1 + 1 / self.power) - np.log(self.rate) / self.power)

    @np.errstate(over="ignore")
    def var(self) -> Any:
        step = 1 / self.power
        return self.mean() ** 2 * np.expm1(special.gammaln(1 + 2 * step) - 2 * special.gammaln(1 + step))

    def mode(self) -> Any:
        return (np.maximum(1 - 1 / self.power, 0) / self.rate) ** (1 / self.power)

    @np.errstate(divide="ignore", over="ignore")
    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        return (rng.standard_exponential(shape) / self.rate) ** (1 / self.power)


class BetaPrime(NonNegative):
    """A variable whose ``power`` is ``scale`` times Gamma(alpha) over an independent Gamma(beta).

    At ``alpha=1`` it is Burr's distribution, and with ``power=1`` too it is Lomax's.
    """

    alpha: Any
    beta: Any
    scale: Any
    power: Any = 1.0

    @np.errstate(all="ignore")
    def _share(self, x: Any) -> tuple[Array, Array]:
        """Return the Beta(alpha, beta) variable that ``x`` stands for, and one minus it."""
        odds = np.maximum(x, 0.0) ** self.power / self.scale
        return 1 / (1 + 1 / odds), 1 / (1 + odds)

    @np.errstate(all="ignore")
    def logpdf(self, x: Any) -> Any:
        share, rest = self._share(x)
        stretch = np.log(self.power / self.scale) + special.xlogy(self.power - 1, x)
        inside = log_beta_density(share, self.alpha, self.beta, rest) + 2 * np.log(rest) + stretch
        constant = (
            np.log(self.power) - self.alpha * np.log(self.scale) - special.betaln(self.alpha, self.beta)
        )
        value = np.where(share == 0, constant + special.xlogy(self.alpha * self.power - 1, x), inside)
        return np.where(np.less(x, 0) | (rest == 0), -np.inf, value)[()]

    def cdf(self, x: Any) -> Any:
        return beta_below(self.alpha, self.beta, *self._share(x))

    def sf(self, x: Any) -> Any:
        return beta_below(self.beta, self.alpha, *self._share(x)[::-1])

    @np.errstate(divide="ignore", over="ignore")
    def ppf(self, q: Any) -> Any:
        odds = special.betaincinv(self.alpha, self.beta, q) / special.betainccinv(self.beta, self.alpha, q)
        return (self.scale * odds) ** (1 / self.power)

    @np.errstate(all="ignore")
    def _log_moment(self, order: int) -> Array:
        step = order / self.power
        value = step * np.log(self.scale) + log_rising(self.alpha, step) - log_rising(self.beta - step, step)
        return np.where(self.beta > step, value, np.inf)

    @np.errstate(over="ignore")
    def mean(self) -> Any:
        return np.exp(self._log_moment(1))[()]

    @np.errstate(all="ignore")
    def var(self) -> Any:
        a, b, first, second = self.alpha, self.beta, self._log_moment(1), self._log_moment(2)
        relative = np.where(self.power == 1, np.divide(a + b - 1, a * (b - 2)), np.expm1(second - 2 * first))
        return np.where(second < np.inf, np.exp(2 * first) * relative, np.inf)[()]

    def mode(self) -> Any:
        odds = np.maximum(self.alpha * self.power - 1, 0) / (self.beta * self.power + 1)
        return (self.scale * odds) ** (1 / self.power)

    @np.errstate(all="ignore")
    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        over, under = (log_standard_gamma(rng, a, shape) for a in (self.alpha, self.beta))
        return np.exp((np.log(self.scale) + over - under) / self.power)


class UniformBelowPareto(NonNegative):
    """Uniform between 0 and a bound that is Pareto(alpha, minimum): flat up to ``minimum``, then a tail."""

    alpha: Any
    minimum: Any

    @property
    def _flat(self) -> Any:
        return self.alpha / (self.alpha + 1)

    def _beyond(self, x: Any) -> Array:
        return log_ratio(np.maximum(x, self.minimum), self.minimum)

    def logpdf(self, x: Any) -> Any:
        value = np.log(self._flat / self.minimum) - (self.alpha + 1) * self._beyond(x)
        return np.where(np.less(x, 0), -np.inf, value)[()]

    def cdf(self, x: Any) -> Any:
        tail = -np.expm1(-self.alpha * self._beyond(x)) / (self.alpha + 1)
        return np.minimum(self._flat * np.clip(np.divide(x, self.minimum), 0, 1) + tail, 1)

    def sf(self, x: Any) -> Any:
        tail = np.exp(-self.alpha * self._beyond(x)) / (self.alpha + 1)
        return np.minimum(self._flat * np.clip(np.subtract(self.minimum, x) / self.minimum, 0, 1) + tail, 1)

    @np.errstate(all="ignore")
    def ppf(self, q: Any) -> Any:
        q = np.asarray(q, dtype=float)
        value = np.where(q <= self._flat, q / self._flat, ((1 - q) * (self.alpha + 1)) ** (-1 / self.alpha))
        return np.where((q >= 0) & (q <= 1), self.minimum * value, np.nan)[()]

    @np.errstate(divide="ignore")
    def mean(self) -> Any:
        return self.minimum * self.alpha / np.maximum(self.alpha - 1, 0) / 2

    @np.errstate(divide="ignore", over="ignore")
    def var(self) -> Any:
        return self.mean() ** 2 * (1 + 4 / self.alpha / np.maximum(self.alpha - 2, 0)) / 3

    def mode(self) -> Any:
        return self.minimum / 2 + np.zeros(self.shape)[()]


class Uniform(Distribution):
    """Uniform between 0 and ``bound``."""

    bound: Any

    def support(self) -> tuple[Any, Any]:
        return 0.0, self.bound

    def logpdf(self, x: Any) -> Any:
        return np.where(np.less(x, 0) | np.greater(x, self.bound), -np.inf, -np.log(self.bound))[()]

    def cdf(self, x: Any) -> Any:
        return np.clip(np.divide(x, self.bound), 0, 1)

    def ppf(self, q: Any) -> Any:
        return np.where(np.less(q, 0) | np.greater(q, 1), np.nan, np.multiply(q, self.bound))[()]

    def mean(self) -> Any:
        return self.bound / 2

    def var(self) -> Any:
        return self.bound**2 / 12

    def mode(self) -> Any:
        return self.mean()

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        return self.bound * rng.random(shape)
