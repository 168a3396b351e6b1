"""The mean of Gaussian data whose noise level is known."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Self

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.fields import Defaulted, field
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.core.table import prose
from bayes_ppl.distributions.continuous import Normal
from bayes_ppl.models.conjugate.model import Averaged
from bayes_ppl.numerics.special import LOG_2PI, centre

if TYPE_CHECKING:
    import pymc as pm


def update(prior_mean: float, prior_sd: float, x: Array, noise_sd: float) -> tuple[float, float, float]:
    """Return the posterior's mean and sd, and the log evidence.

    Precisions add, and weigh the two means::

        1 / sd^2 = 1 / prior_sd^2 + n / noise_sd^2
        mean = sd^2 (prior_mean / prior_sd^2 + sum(x) / noise_sd^2)

    It is arranged so that no square overflows, and no large offset cancels.
    """
    n, (mean, squares), gap = x.size, centre(x), centre(x, prior_mean)[0]
    # The spread of the data's mean under the prior, times sqrt(n).
    total = math.hypot(noise_sd, prior_sd * math.sqrt(n))
    prior_weight, data_weight = (noise_sd / total) ** 2, n * (prior_sd / total) ** 2
    loc = mean - prior_weight * gap if prior_weight < data_weight else prior_mean + data_weight * gap
    misfit = squares / noise_sd / noise_sd + n * (gap / total) * (gap / total)
    log_evidence = -n * (LOG_2PI / 2 + math.log(noise_sd)) - math.log(total / noise_sd) - misfit / 2
    return loc, prior_sd * (noise_sd / total), log_evidence


class GaussianMean(Averaged):
    """The mean of Gaussian data with known noise, under a Normal prior.

    Left out, ``prior_mean`` is the mean of the data, and ``prior_sd`` is ten times the larger of
    ``noise_sd`` and the data's root-mean-square distance from ``prior_mean``.

    Examples
    --------
    >>> GaussianMean(x=[1, 2, 3], noise_sd=1, prior_mean=0, prior_sd=1).solve()["mu"]
    Normal(loc=1.5, sd=0.5)
    """

    noise_sd: float = field("setting", "number", inputs.positive, "the known sd of one observation")
    prior_mean: Defaulted = field("prior", "number", inputs.number, "the prior mean of mu", default=None)
    prior_sd: Defaulted = field("prior", "number", inputs.positive, "the prior sd of mu", default=None)

    equations = (r"\mu \sim \mathrm{Normal}(m, s^2)", r"x_i \mid \mu \sim \mathrm{Normal}(\mu, \sigma^2)")

    def _settle(self) -> None:
        if self.prior_mean is None or self.prior_sd is None:
            if not self.x.size:
                raise InputError(
                    "prior_mean and prior_sd must be given when x is empty; got no x to scale them from."
                )
            mean, squares = centre(self.x)
            self._scale(prior_mean=mean)
            distance = math.hypot(math.sqrt(squares / self.x.size), mean - self.prior_mean)
            self._scale(prior_sd=10 * max(self.noise_sd, distance))

    @classmethod
    def example(cls) -> Self:
        return cls(x=np.random.default_rng(0).normal(1.5, 1.3, 30), noise_sd=1.3, prior_mean=0.5, prior_sd=2)

    def solve(self) -> Posterior:
        """Return the posterior, whose ``predictive(points=1)`` is the mean of that many new observations."""
        loc, sd, log_evidence = update(self.prior_mean, self.prior_sd, self.x, self.noise_sd)

        def predictive(points: int = 1) -> Normal:
            noise = self.noise_sd / math.sqrt(inputs.count("points", points, least=1))
            return Normal(loc, math.hypot(sd, noise))

        return self._posterior(predictive, log_evidence, prior_mean=loc, prior_sd=sd)

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        with pm.Model() as model:
            x, noise_sd, m, s = map(self._data, ("x", "noise_sd", "prior_mean", "prior_sd"))
            mu = pm.Normal("mu", mu=m, sigma=s)
            pm.Normal("x", mu=mu, sigma=noise_sd, observed=x, shape=x.shape)
        return model

    def prior_distribution(self) -> Joint:
        return Joint({"mu": Normal(self.prior_mean, self.prior_sd)})

    def describe_prior(self) -> str:
        return f"mu ~ Normal({prose(self.prior_mean)}, sd {self.prior_sd:.6g}){self._scaled_note()}"

    def likelihood(self, values: Values) -> Normal:
        return Normal(values["mu"][:, None], self.noise_sd)

    def maximum_likelihood(self) -> dict[str, float]:
        return {"mu": centre(self.x)[0]} if self.x.size else {}
