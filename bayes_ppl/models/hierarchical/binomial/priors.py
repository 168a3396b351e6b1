"""The priors of the population mean m and the concentration K."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from bayes_ppl.core.distribution import Distribution, NonNegative, Shape
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Factor
from bayes_ppl.core.model import ImproperPriorError
from bayes_ppl.distributions.continuous import Beta, Normal
from bayes_ppl.distributions.lifetimes import BetaPrime
from bayes_ppl.distributions.mixture import Mixture
from bayes_ppl.models.hierarchical.rates.counts import Hyperprior
from bayes_ppl.numerics.roots import find_root

#: The prior sd of logit(m). With less, a few small groups without a success would rule out a rate of 1e-6.
LOGIT_SD = 6.0
#: In the spike, where the groups are nearly alike, the dispersion is so many times smaller.
NARROWER = 200.0


class Dispersion(NamedTuple):
    """A prior of ``d = 1 / (K m (1 - m))``, about the variance of the groups' log odds.

    It is Lomax with the shape ``tail`` and this ``scale``, or with the chance ``spike`` is far smaller.
    """

    tail: float
    scale: float
    spike: float

    def log_density(self, log_d: Array) -> Array:
        """Return the log density of ``log_d``."""

        def slab(x: Array) -> Array:
            return np.log(self.tail) + x + (self.tail + 1) * special.log_expit(-x)

        x = log_d - np.log(self.scale)
        if not self.spike:
            return slab(x)
        return np.logaddexp(slab(x) + np.log1p(-self.spike), slab(x + np.log(NARROWER)) + np.log(self.spike))


#: With a heavier tail, groups with no success in a million trials would allow m = 10%. With a larger spike or
#: a narrower slab, three groups that differ widely but happen to agree would be pooled too often.
DISPERSIONS = {"spike-and-slab": Dispersion(16.0, 24.0, 0.2), "logit-normal": Dispersion(8.0, 8.0, 0.0)}
_ON_D = f"logit(population_mean) ~ Normal(0, sd {LOGIT_SD:g}); d = 1 / (concentration x mean x (1 - mean))"
PRIORS = {
    "spike-and-slab": f"{_ON_D} is Lomax(16, scale 24), or with probability 0.2 is 200 times smaller",
    "logit-normal": f"{_ON_D} has density (1 + d/8)^-9",
    "uniform": "population_mean ~ Uniform(0, 1); concentration K has density (1 + K)^-2",
    "bda3": "population_mean ~ Uniform(0, 1); concentration K has the improper density K^-3/2",
}


def hyperprior(name: str) -> Hyperprior:
    """Return the prior called ``name``, as the solver takes it."""
    tail, scale, spike = DISPERSIONS.get(name, (0, 1, 0))
    at_zero = tail / scale * (1 + spike * (NARROWER - 1))
    return Hyperprior(partial(_log_prior, name), reach=np.log(max(at_zero, 1)), relative=at_zero)


def _log_prior(name: str, u: Array, v: Array) -> Array:
    """Return the log prior density of ``u = logit(m)`` and ``v = log(K)``."""
    if name in DISPERSIONS:
        return Normal(0.0, LOGIT_SD).logpdf(u) + DISPERSIONS[name].log_density(-v - _log_logistic(u))
    return _log_logistic(u) + (_log_logistic(v) if name == "uniform" else -v / 2)


def _log_logistic(x: Array) -> Array:
    """Return ``log(p (1 - p))`` at the logit ``x``: the log density of the logit of a uniform p."""
    return -np.abs(x) - 2 * np.log1p(np.exp(-np.abs(x)))


def population_prior(name: str) -> dict[str, Factor]:
    """Return the factors of the prior called ``name``, if it is proper."""
    if name == "bda3":
        raise ImproperPriorError(
            "prior must be proper, as 'spike-and-slab', 'logit-normal' and 'uniform' are, to be drawn from; "
            "got the improper prior='bda3'."
        )

    def concentration(population_mean: Array) -> Distribution:
        tail, scale, spike = DISPERSIONS[name]
        return SpikeAndSlab(tail, spike, 1 / (scale * population_mean * (1 - population_mean)))

    if name == "uniform":
        return {"population_mean": Beta(1.0, 1.0), "concentration": BetaPrime(1.0, 1.0, 1.0)}
    return {"population_mean": LogitNormal(LOGIT_SD), "concentration": concentration}


class SpikeAndSlab(NonNegative):
    """A concentration that is ``BetaPrime(tail, 1, scale)``, or with the chance ``spike`` is far larger."""

    tail: float
    spike: float
    scale: Any

    @property
    def _unit(self) -> Mixture:
        return Mixture(
            np.array([1 - self.spike, self.spike]), BetaPrime(self.tail, 1.0, np.array([1, NARROWER]))
        )

    def logpdf(self, x: Any) -> Any:
        return self._unit.logpdf(x / self.scale) - np.log(self.scale)

    def cdf(self, x: Any) -> Any:
        return self._unit.cdf(x / self.scale)

    def ppf(self, q: Any) -> Any:
        return self.scale * self._unit.ppf(q)

    def mean(self) -> Any:
        return self.scale * np.inf

    def var(self) -> Any:
        return self.mean()

    def mode(self) -> Any:
        return self.scale * self._unit.mode()

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        return self.scale * self._unit.draw(rng, shape)


class LogitNormal(Distribution):
    """A probability whose logit is Normal about 0, with standard deviation ``sd``."""

    sd: float

    def support(self) -> tuple[Any, Any]:
        return 0.0, 1.0

    @np.errstate(invalid="ignore")
    def logpdf(self, x: Any) -> Any:
        u = special.logit(np.clip(x, 0, 1))
        return np.where(np.isinf(u), -np.inf, Normal(0.0, self.sd).logpdf(u) - _log_logistic(u))[()]

    def cdf(self, x: Any) -> Any:
        return special.ndtr(special.logit(np.clip(x, 0, 1)) / self.sd)

    def ppf(self, q: Any) -> Any:
        return special.expit(self.sd * special.ndtri(q))

    def mean(self) -> Any:
        return 0.5

    def var(self) -> Any:
        scores = np.linspace(-9, 9, 1001)
        return special.softmax(-(scores**2) / 2) @ (special.expit(self.sd * scores) - 0.5) ** 2

    def mode(self) -> Any:
        """Return the lower mode, whose logit solves ``u = sd^2 tanh(u / 2)``."""
        return special.expit(find_root(lambda u: u - self.sd**2 * np.tanh(u / 2), -2 * self.sd**2, -1e-9))

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        return np.asarray(special.expit(rng.normal(0, self.sd, shape)))
