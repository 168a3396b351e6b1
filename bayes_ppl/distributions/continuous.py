"""The continuous families that several models share."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from bayes_ppl.core.distribution import Distribution, NonNegative, Shape
from bayes_ppl.core.inputs import Array
from bayes_ppl.numerics.special import LOG_2PI, log_beta_density, log_gamma_density, log_rising
from bayes_ppl.numerics.threads import shared_out


class Normal(Distribution):
    """Normal with mean ``loc`` and standard deviation ``sd``."""

    loc: Any
    sd: Any

    def logpdf(self, x: Any) -> Any:
        with np.errstate(over="ignore"):
            return -(np.square(np.subtract(x, self.loc) / self.sd) + LOG_2PI) / 2 - np.log(self.sd)

    def cdf(self, x: Any) -> Any:
        return special.ndtr(np.subtract(x, self.loc) / self.sd)

    def sf(self, x: Any) -> Any:
        return special.ndtr(np.subtract(self.loc, x) / self.sd)

    def ppf(self, q: Any) -> Any:
        return self.loc + self.sd * special.ndtri(q)

    def mean(self) -> Any:
        return self.loc + 0.0 * self.sd

    def var(self) -> Any:
        return self.sd**2 + 0.0 * self.loc

    def mode(self) -> Any:
        return self.mean()

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        return rng.normal(self.loc, self.sd, shape)


class StudentT(Distribution):
    """Student's t with ``df`` degrees of freedom, moved to ``loc`` and stretched by ``scale``."""

    df: Any
    loc: Any
    scale: Any

    def logpdf(self, x: Any) -> Any:
        with np.errstate(divide="ignore"):
            log_z = np.log(np.abs(np.subtract(x, self.loc))) - np.log(self.scale)
        constant = log_rising(self.df / 2, 0.5) - np.log(np.pi * self.df) / 2 - np.log(self.scale)
        return constant - (self.df + 1) / 2 * np.logaddexp(0, 2 * log_z - np.log(self.df))

    def cdf(self, x: Any) -> Any:
        return special.stdtr(self.df, np.subtract(x, self.loc) / self.scale)

    def sf(self, x: Any) -> Any:
        return special.stdtr(self.df, np.subtract(self.loc, x) / self.scale)

    def ppf(self, q: Any) -> Any:
        return self.loc + self.scale * np.copysign(special.stdtrit(self.df, q), np.subtract(q, 0.5))

    def mean(self) -> Any:
        return np.where(self.df > 1, self.mode(), np.nan)[()]

    def var(self) -> Any:
        with np.errstate(divide="ignore"):
            return self.scale**2 * self.df / np.maximum(self.df - 2, 0) + 0.0 * self.loc

    def mode(self) -> Any:
        return self.loc + np.zeros(self.shape)[()]

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        return self.loc + self.scale * rng.standard_t(self.df, shape)


class Beta(Distribution):
    """Beta with shapes ``alpha`` and ``beta``."""

    alpha: Any
    beta: Any

    def support(self) -> tuple[Any, Any]:
        return 0.0, 1.0

    def logpdf(self, x: Any) -> Any:
        return log_beta_density(x, self.alpha, self.beta)[()]

    def cdf(self, x: Any) -> Any:
        return shared_out(special.betainc, self.alpha, self.beta, np.clip(x, 0, 1))

    def sf(self, x: Any) -> Any:
        return special.betaincc(self.alpha, self.beta, np.clip(x, 0, 1))

    def ppf(self, q: Any) -> Any:
        return special.betaincinv(self.alpha, self.beta, q)

    def mean(self) -> Any:
        return self.alpha / (self.alpha + self.beta)

    def var(self) -> Any:
        total = self.alpha + self.beta
        return self.alpha / total * self.beta / total / (total + 1)

    def mode(self) -> Any:
        """Return a mode. Of a U shape it is the end that rises faster, and of the uniform 1/2."""
        a, b = np.asarray(self.alpha, dtype=float), np.asarray(self.beta, dtype=float)
        with np.errstate(invalid="ignore", divide="ignore"):
            inside = (a - 1) / ((a - 1) + (b - 1))
        return np.select([(a > 1) & (b > 1), (a == 1) & (b == 1), a <= b], [inside, 0.5, 0.0], 1.0)[()]

    def describe_mode(self) -> str:
        """Say in words where the modes of a single Beta lie."""
        if self.alpha == self.beta == 1:
            return "The density is flat, so every rate is a mode."
        if self.alpha < 1 and self.beta < 1:
            return "The density is U-shaped, with a mode at each end, 0 and 1."
        return f"The density has one mode, at {self.mode():.6g}."

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        return rng.beta(self.alpha, self.beta, shape)


class Gamma(NonNegative):
    """Gamma with shape ``alpha`` and ``rate``; its mean is ``alpha / rate``."""

    alpha: Any
    rate: Any

    def logpdf(self, x: Any) -> Any:
        return log_gamma_density(x, self.alpha, self.rate)[()]

    def cdf(self, x: Any) -> Any:
        return shared_out(special.gammainc, self.alpha, self.rate * np.maximum(x, 0))

    def sf(self, x: Any) -> Any:
        return special.gammaincc(self.alpha, self.rate * np.maximum(x, 0))

    def ppf(self, q: Any) -> Any:
        return special.gammaincinv(self.alpha, q) / self.rate

    def mean(self) -> Any:
        return self.alpha / self.rate

    def var(self) -> Any:
        return self.alpha / self.rate / self.rate

    def mode(self) -> Any:
        return np.maximum(self.alpha - 1, 0) / self.rate

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        return rng.standard_gamma(self.alpha, shape) / self.rate


class InverseGamma(NonNegative):
    """The reciprocal of a Gamma with shape ``alpha`` and rate ``scale``."""

    alpha: Any
    scale: Any

    @np.errstate(all="ignore")
    def logpdf(self, x: Any) -> Any:
        value = log_gamma_density(np.divide(1.0, x), self.alpha, self.scale) - 2 * np.log(x)
        return np.where(np.less_equal(x, 0) | np.isinf(x), -np.inf, value)[()]

    @np.errstate(divide="ignore", over="ignore")
    def cdf(self, x: Any) -> Any:
        return special.gammaincc(self.alpha, self.scale / np.maximum(x, 0))

    @np.errstate(divide="ignore", over="ignore")
    def sf(self, x: Any) -> Any:
        return special.gammainc(self.alpha, self.scale / np.maximum(x, 0))

    @np.errstate(divide="ignore", over="ignore")
    def ppf(self, q: Any) -> Any:
        return self.scale / special.gammainccinv(self.alpha, q)

    @np.errstate(divide="ignore")
    def mean(self) -> Any:
        return self.scale / np.maximum(self.alpha - 1, 0)

    @np.errstate(divide="ignore", over="ignore")
    def var(self) -> Any:
        return self.mean() ** 2 / np.maximum(self.alpha - 2, 0)

    def mode(self) -> Any:
        return self.scale / (self.alpha + 1)

    @np.errstate(divide="ignore", over="ignore")
    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        return self.scale / rng.standard_gamma(self.alpha, shape)
