"""Positive variables whose logarithm has a known distribution."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

import numpy as np

from bayes_ppl.core.distribution import Distribution, Shape
from bayes_ppl.core.inputs import Array
from bayes_ppl.distributions.continuous import Gamma, Normal, StudentT
from bayes_ppl.distributions.lifetimes import BetaPrime
from bayes_ppl.numerics.special import log_ratio


class Exponentiated(Distribution):
    """``unit * exp(Y)``. Unless a subclass says otherwise, Y has too heavy a tail for any moment."""

    @abstractmethod
    def _parts(self) -> tuple[Any, Distribution]:
        """Return the unit, and the distribution of Y."""

    def _log(self, x: Any) -> Array:
        return log_ratio(np.maximum(x, 0.0), self._parts()[0])

    def support(self) -> tuple[Any, Any]:
        unit, log = self._parts()
        return unit * np.exp(log.support()[0]), np.inf

    @np.errstate(divide="ignore", invalid="ignore")
    def logpdf(self, x: Any) -> Any:
        value = self._parts()[1].logpdf(self._log(x)) - np.log(x)
        return np.where(np.less_equal(x, 0), -np.inf, value)[()]

    def cdf(self, x: Any) -> Any:
        return self._parts()[1].cdf(self._log(x))

    def sf(self, x: Any) -> Any:
        return self._parts()[1].sf(self._log(x))

    @np.errstate(over="ignore")
    def ppf(self, q: Any) -> Any:
        unit, log = self._parts()
        return unit * np.exp(log.ppf(q))

    def mean(self) -> Any:
        return np.full(self.shape, np.inf)[()]

    def var(self) -> Any:
        return np.full(self.shape, np.inf)[()]

    def mode(self) -> Any:
        return self.support()[0] + np.zeros(self.shape)[()]

    @np.errstate(over="ignore")
    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        unit, log = self._parts()
        return unit * np.exp(log.draw(rng, shape))


class LogNormalValue(Exponentiated):
    """A variable whose logarithm is Normal with mean ``loc`` and standard deviation ``sd``."""

    loc: Any
    sd: Any

    def _parts(self) -> tuple[Any, Distribution]:
        return 1.0, Normal(self.loc, self.sd)

    @np.errstate(over="ignore")
    def mean(self) -> Any:
        return np.exp(self.loc + np.square(self.sd) / 2)

    @np.errstate(over="ignore")
    def var(self) -> Any:
        return self.mean() ** 2 * np.expm1(np.square(self.sd))

    def mode(self) -> Any:
        return np.exp(self.loc - np.square(self.sd))


class LogStudentT(Exponentiated):
    """A variable whose logarithm is Student's t. Its mean is infinite, and its density unbounded at 0."""

    df: Any
    loc: Any
    scale: Any

    def _parts(self) -> tuple[Any, Distribution]:
        return 1.0, StudentT(self.df, self.loc, self.scale)


class Pareto(Exponentiated):
    """A variable from ``minimum`` up, which exceeds x with probability ``(minimum / x) ** alpha``."""

    alpha: Any
    minimum: Any

    def _parts(self) -> tuple[Any, Distribution]:
        return self.minimum, Gamma(1.0, self.alpha)

    @np.errstate(divide="ignore")
    def mean(self) -> Any:
        return self.minimum * self.alpha / np.maximum(self.alpha - 1, 0)

    @np.errstate(divide="ignore", over="ignore")
    def var(self) -> Any:
        return self.mean() ** 2 / self.alpha / np.maximum(self.alpha - 2, 0)


class LogLomax(Exponentiated):
    """A Pareto variable from ``minimum`` up, whose exponent is Gamma(alpha, rate). Its mean is infinite."""

    alpha: Any
    rate: Any
    minimum: Any

    def _parts(self) -> tuple[Any, Distribution]:
        return self.minimum, BetaPrime(1.0, self.alpha, self.rate)
