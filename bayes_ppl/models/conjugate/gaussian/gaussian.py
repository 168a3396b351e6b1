"""The mean and variance of Gaussian data."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

import numpy as np

from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values
from bayes_ppl.core.model import Statistic
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.distributions.continuous import Normal
from bayes_ppl.models.conjugate.gaussian import normal_inverse_gamma as family

if TYPE_CHECKING:
    import pymc as pm


class Gaussian(family.NormalInverseGamma):
    """Gaussian data of unknown mean and variance, under a Normal-Inverse-Gamma prior.

    Prior fields that are left out follow the data's location and scale, weakly. ``reference=True`` takes
    the improper prior 1 / variance instead, and gives Student's classical intervals.

    Examples
    --------
    >>> posterior = Gaussian(x=[1, 2, 3], prior_mean=0, prior_count=1, prior_shape=1, prior_scale=1).solve()
    >>> posterior["variance"]
    InverseGamma(alpha=2.5, scale=3.5)
    >>> Gaussian(x=[1, 2, 3, 6], reference=True).solve()["mu"]
    StudentT(df=3, loc=3, scale=1.08012344973)
    """

    equations = (
        r"\sigma^2 \sim \mathrm{InverseGamma}(a, b)",
        r"\mu \mid \sigma^2 \sim \mathrm{Normal}(m, \sigma^2 / \kappa)",
        r"x_i \mid \mu, \sigma^2 \sim \mathrm{Normal}(\mu, \sigma^2)",
    )

    @classmethod
    def example(cls) -> Self:
        x = np.random.default_rng(0).normal(1.5, 1.3, 30)
        return cls(x=x, prior_mean=0.5, prior_count=0.7, prior_shape=3, prior_scale=4)

    def _deviations(self) -> tuple[float, Array]:
        return (float(self.x[0]), self.x - self.x[0]) if self.x.size else (0.0, self.x)

    def solve(self) -> Posterior:
        """Return the posterior. With mean xbar, and squares S about it::

            variance | x ~ InverseGamma(a + n / 2, b + (S + k n (xbar - m)^2 / (k + n)) / 2)
            mu | variance, x ~ Normal((k m + n xbar) / (k + n), variance / (k + n))

        Its ``predictive(points=1)`` is the Student-t distribution of the mean of that many new observations.
        """
        after, log_evidence = family.update(*self._prior(), *self._deviations())
        return self._posterior(lambda points=1: family.new_mean(after, points), log_evidence, **after)

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        with pm.Model() as model:
            x = self._data("x")
            mu, variance = self._pymc_prior(x)
            pm.Normal("x", mu=mu, sigma=pm.math.sqrt(variance), observed=x, shape=x.shape)
        return model

    def likelihood(self, values: Values) -> Normal:
        return Normal(values["mu"][:, None], np.sqrt(values["variance"])[:, None])

    def statistics(self) -> dict[str, Statistic]:
        return super().statistics() | (family.shape_statistics() if self.x.size > 3 else {})
