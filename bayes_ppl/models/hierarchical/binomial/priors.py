"""The priors of the population mean m and the concentration K."""

from __future__ import annotations

from functools import partial
from typing import Any, ClassVar

import numpy as np
from scipy import special

from bayes_ppl.core.distribution import Distribution, Shape
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Factor, Joint
from bayes_ppl.core.model import ImproperPriorError
from bayes_ppl.distributions.continuous import Beta, Normal
from bayes_ppl.distributions.lifetimes import BetaPrime
from bayes_ppl.distributions.mixture import Mixture
from bayes_ppl.models.hierarchical.rates.counts import Hyperprior
from bayes_ppl.numerics.roots import find_root

#: The prior sd of logit(m). With less, a few small groups without a success would rule out a rate of 1e-6.
LOGIT_SD = 6.0
#: The dispersion d = 1 / (K m (1 - m)) is about the variance of the groups' log odds. Its prior is Lomax with
#: this shape and scale. With a heavier tail, groups with no success in a million trials would allow m = 10%.
TAIL = 8.0
#: The default gives this chance that the groups are nearly alike, with a d so many times smaller. With a
#: larger chance, three groups that differ widely but happen to agree would be pooled too often.
SPIKE, NARROWER = 0.3, 100.0
#: The chance of the spike under each prior that is on d.
SPIKES = {"spike-and-slab": SPIKE, "logit-normal": 0.0}
PRIORS = {
    "spike-and-slab": f"logit(population_mean) ~ Normal(0, sd {LOGIT_SD:g}); "
    f"d = 1 / (concentration x mean x (1 - mean)) is Lomax({TAIL:g}, {TAIL:g}), or with probability "
    f"{SPIKE:g} is {NARROWER:g} times smaller",
    "logit-normal": f"logit(population_mean) ~ Normal(0, sd {LOGIT_SD:g}); "
    f"d = 1 / (concentration x mean x (1 - mean)) has density (1 + d/{TAIL:g})^-{TAIL + 1:g}",
    "uniform": "population_mean ~ Uniform(0, 1); concentration K has density (1 + K)^-2",
    "bda3": "population_mean ~ Uniform(0, 1); concentration K has the improper density K^-3/2",
}


def hyperprior(name: str) -> Hyperprior:
    """Return the prior called ``name``, as the solver takes it."""
    at_zero = 1 + SPIKES[name] * (NARROWER - 1) if name in SPIKES else 0.0
    return Hyperprior(partial(_log_prior, name), reach=np.log(max(at_zero, 1)), relative=at_zero)


def _log_prior(name: str, u: Array, v: Array) -> Array:
    """Return the log prior density of ``u = logit(m)`` and ``v = log(K)``."""
    if name in SPIKES:
        log_d, share = -v - _log_logistic(u), SPIKES[name]
        density = _log_lomax(log_d)
        if share:
            density = np.logaddexp(
                density + np.log1p(-share), _log_lomax(log_d + np.log(NARROWER)) + np.log(share)
            )
        return Normal(0.0, LOGIT_SD).logpdf(u) + density
    return _log_logistic(u) + (_log_logistic(v) if name == "uniform" else -v / 2)


def _log_lomax(log_d: Array) -> Array:
    return log_d + (TAIL + 1) * special.log_expit(np.log(TAIL) - log_d)


def _log_logistic(x: Array) -> Array:
    """Return ``log(p (1 - p))`` at the logit ``x``: the log density of the logit of a uniform p."""
    return -np.abs(x) - 2 * np.log1p(np.exp(-np.abs(x)))


def group_rates(mean: Array, concentration: Array, groups: int) -> Beta:
    """Return the distribution of the rates of so many ``groups``, for each draw of their population."""
    size = concentration[:, None].repeat(groups, axis=1)
    return Beta(mean[:, None] * size, (1 - mean[:, None]) * size)


def joint_prior(name: str, groups: tuple[str, ...]) -> Joint:
    """Return the prior called ``name`` for these groups, if it is proper."""
    if name == "bda3":
        raise ImproperPriorError(
            "prior must be proper, as 'spike-and-slab', 'logit-normal' and 'uniform' are, to be drawn from; "
            "got the improper prior='bda3'."
        )

    def concentration(population_mean: Array) -> Distribution:
        scale = 1 / (TAIL * population_mean * (1 - population_mean))
        return SpikeAndSlab(scale) if SPIKES[name] else BetaPrime(TAIL, 1.0, scale)

    def theta(population_mean: Array, concentration: Array) -> Beta:
        return group_rates(population_mean, concentration, len(groups))

    factors: dict[str, Factor] = {"population_mean": LogitNormal(LOGIT_SD), "concentration": concentration}
    if name == "uniform":
        factors = {"population_mean": Beta(1.0, 1.0), "concentration": BetaPrime(1.0, 1.0, 1.0)}
    return Joint({**factors, "theta": theta}, dims={"theta": ("group",)}, coords={"group": groups})


class SpikeAndSlab(Distribution):
    """A concentration that is ``BetaPrime(TAIL, 1, scale)``, or with chance ``SPIKE`` is far larger."""

    scale: Any
    _unit: ClassVar = Mixture(np.array([1 - SPIKE, SPIKE]), BetaPrime(TAIL, 1.0, np.array([1, NARROWER])))

    def support(self) -> tuple[Any, Any]:
        return 0.0, np.inf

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
