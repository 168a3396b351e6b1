"""A Gamma or Beta variable on another scale: an sd whose square is InverseGamma, a log rate, a log odds."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from bayes_ppl.core.distribution import Distribution, Shape
from bayes_ppl.core.inputs import Array
from bayes_ppl.distributions.continuous import Beta, Gamma, InverseGamma
from bayes_ppl.distributions.logarithmic import Exponentiated
from bayes_ppl.numerics.special import (
    LOG_2PI,
    beta_below,
    log_beta_density,
    log_rising,
    log_standard_gamma,
    stirling_remainder,
)

#: Below this logarithm a number nears underflow, and the first term of a series in it is exact.
_TINY = -600.0


def _gamma_law(alpha: Any, rate: Any, power: Any, template: str) -> str:
    """Return the law of the positive power, such as "x^2 ~ InverseGamma(...)", if there is one ``power``."""
    if np.unique(power).size != 1:
        return ""
    power = float(np.ravel(power)[0])
    quantity = template.format(f"{abs(power):g}").replace("(1 x)", "(x)").removesuffix("^1")
    return f", that is {quantity} ~ {(Gamma if power > 0 else InverseGamma)(alpha, rate)}"


class LogGamma(Distribution):
    """A variable x for which ``exp(power * x)`` is Gamma(alpha, rate). ``power`` takes either sign."""

    alpha: Any
    rate: Any
    power: Any = 1.0

    def _standard(self, x: Any) -> Array:
        """Return the logarithm of the Gamma variable with rate 1."""
        return np.multiply(self.power, x) + np.log(self.rate)

    @np.errstate(all="ignore")
    def logpdf(self, x: Any) -> Any:
        a, constant = self.alpha, np.log(np.abs(self.power)) - LOG_2PI / 2
        t = np.minimum(self._standard(x) - np.log(a), 1e3)
        return (a * (t - np.expm1(t)) + (np.log(a) / 2 - stirling_remainder(a) + constant))[()]

    @np.errstate(over="ignore")
    def _tail(self, x: Any, lower: Any) -> Any:
        y = self._standard(x)
        first = self.alpha * y - special.gammaln(self.alpha + 1)
        below = np.where(y < _TINY, np.exp(first), special.gammainc(self.alpha, np.exp(y)))
        above = np.where(y < _TINY, -np.expm1(first), special.gammaincc(self.alpha, np.exp(y)))
        return np.where(lower, below, above)[()]

    def cdf(self, x: Any) -> Any:
        return self._tail(x, np.greater(self.power, 0))

    def sf(self, x: Any) -> Any:
        return self._tail(x, np.less(self.power, 0))

    @np.errstate(divide="ignore", invalid="ignore")
    def ppf(self, q: Any) -> Any:
        q, rising = np.asarray(q, dtype=float), np.greater(self.power, 0)
        first = (np.where(rising, np.log(q), np.log1p(-q)) + special.gammaln(self.alpha + 1)) / self.alpha
        usual = np.where(rising, special.gammaincinv(self.alpha, q), special.gammainccinv(self.alpha, q))
        return (np.where(first < _TINY, first, np.log(usual)) - np.log(self.rate)) / self.power

    def mean(self) -> Any:
        return (special.digamma(self.alpha) - np.log(self.rate)) / self.power

    def var(self) -> Any:
        return special.polygamma(1, self.alpha) / np.square(self.power) + np.zeros(self.shape)[()]

    def mode(self) -> Any:
        return (np.log(self.alpha) - np.log(self.rate)) / self.power

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        return (log_standard_gamma(rng, self.alpha, shape) - np.log(self.rate)) / self.power

    def __str__(self) -> str:
        return repr(self) + _gamma_law(self.alpha, self.rate, self.power, "exp({} x)")


class GeneralisedGamma(Exponentiated):
    """A positive variable x for which ``x ** power`` is Gamma(alpha, rate). ``power`` takes either sign."""

    alpha: Any
    rate: Any
    power: Any

    def _parts(self) -> tuple[Any, Distribution]:
        return 1.0, LogGamma(self.alpha, self.rate, self.power)

    @np.errstate(all="ignore")
    def logpdf(self, x: Any) -> Any:
        constant = np.log(np.abs(self.power)) + self.alpha * np.log(self.rate) - special.gammaln(self.alpha)
        at_zero = special.xlogy(self.alpha * self.power - 1, 0) + constant
        return np.where(np.equal(x, 0) & np.greater(self.power, 0), at_zero, super().logpdf(x))[()]

    @np.errstate(all="ignore")
    def mean(self) -> Any:
        step = 1 / self.power
        value = np.exp(log_rising(self.alpha, step) - step * np.log(self.rate))
        return np.where(self.alpha + step > 0, value, np.inf)[()]

    @np.errstate(all="ignore")
    def var(self) -> Any:
        # The log of E[x^2] / E[x]^2 is a second difference of log Gamma: a series, where that would cancel.
        step = 1 / self.power
        middle = self.alpha + step
        series = sum(special.zeta(2 * k, middle) * step ** (2 * k) / k for k in range(1, 5))
        direct = log_rising(middle, step) - log_rising(self.alpha, step)
        value = self.mean() ** 2 * np.expm1(np.where(middle > 100 * np.abs(step), series, direct))
        return np.where(middle + step > 0, value, np.inf)[()]

    def mode(self) -> Any:
        return (np.maximum(self.alpha - 1 / self.power, 0) / self.rate) ** (1 / self.power)

    def __str__(self) -> str:
        return repr(self) + _gamma_law(self.alpha, self.rate, self.power, "x^{}")


class LogitBeta(Distribution):
    """The log odds of a Beta(alpha, beta) variable."""

    alpha: Any
    beta: Any

    @np.errstate(all="ignore")
    def logpdf(self, x: Any) -> Any:
        x = np.asarray(x, dtype=float)
        log_p, log_q = special.log_expit(x), special.log_expit(-x)
        usual = log_beta_density(special.expit(x), self.alpha, self.beta, special.expit(-x)) + log_p + log_q
        far = self.alpha * log_p + self.beta * log_q - special.betaln(self.alpha, self.beta)
        return np.where(-np.abs(x) < _TINY, far, usual)[()]

    @np.errstate(over="ignore")
    def cdf(self, x: Any) -> Any:
        x, a, b = np.asarray(x, dtype=float), self.alpha, self.beta
        low, high = (-each * np.abs(x) - np.log(each) - special.betaln(a, b) for each in (a, b))
        usual = beta_below(a, b, special.expit(x), special.expit(-x))
        return np.select([x < _TINY, -x < _TINY], [np.exp(low), -np.expm1(high)], usual)[()]

    def sf(self, x: Any) -> Any:
        return LogitBeta(self.beta, self.alpha).cdf(np.negative(x))

    @np.errstate(divide="ignore", invalid="ignore")
    def ppf(self, q: Any) -> Any:
        q, a, b = np.asarray(q, dtype=float), self.alpha, self.beta
        low = (np.log(q) + np.log(a) + special.betaln(a, b)) / a
        high = (np.log1p(-q) + np.log(b) + special.betaln(a, b)) / b
        x = special.betaincinv(a, b, q)
        usual = np.log(x) - np.log(special.betainccinv(b, a, q, out=np.array(1 - x), where=x > 0.5))
        return np.select([low < _TINY, high < _TINY], [low, -high], usual)[()]

    def mean(self) -> Any:
        return special.digamma(self.alpha) - special.digamma(self.beta)

    def var(self) -> Any:
        return special.polygamma(1, self.alpha) + special.polygamma(1, self.beta)

    def mode(self) -> Any:
        return np.log(self.alpha) - np.log(self.beta)

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        return LogGamma(self.alpha, 1.0).draw(rng, shape) - LogGamma(self.beta, 1.0).draw(rng, shape)

    def __str__(self) -> str:
        return f"{self!r}, that is expit(x) ~ {Beta(self.alpha, self.beta)}"
