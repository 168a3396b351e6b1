"""Which of several arms has the best mean."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Self

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.fields import Column
from bayes_ppl.core.joint import Values
from bayes_ppl.distributions.continuous import Normal, StudentT
from bayes_ppl.models.ab.comparison import QuadratureComparison
from bayes_ppl.models.ab.families import NormalArms, student
from bayes_ppl.models.ab.pairs import Parameters, like
from bayes_ppl.models.conjugate.gaussian.gaussian import Gaussian

if TYPE_CHECKING:
    import pymc as pm


class ABNormal(NormalArms):
    """Gaussian values in two or more arms, each with its own variance, compared on their mean.

    The posterior's ``predictive(points=1)`` is the mean of that many new values in each arm.

    Examples
    --------
    >>> posterior = ABNormal(x=[4.1, 5.0, 4.6, 5.9, 6.3, 5.2], arms=list("AAABBB")).solve()
    >>> posterior.prob_best.round(3)
    array([0.02, 0.98])
    """

    x: Column = like(Gaussian, "x")

    pair = Gaussian
    outcome = "x"
    metric = "mean"
    equations = (
        r"\sigma_j^2 \sim \mathrm{InverseGamma}(a, b)",
        r"\mu_j \mid \sigma_j^2 \sim \mathrm{Normal}(m, \sigma_j^2 / \kappa)",
        r"x_i \mid \mu, \sigma^2 \sim \mathrm{Normal}(\mu_{j(i)}, \sigma_{j(i)}^2)",
    )

    @classmethod
    def example(cls) -> Self:
        x = np.random.default_rng(0).normal([5.0, 5.8] * 20, [1.0, 1.4] * 20)
        return cls(x=x, arms=["A", "B"] * 20, prior_mean=5, prior_count=0.7, prior_shape=3, prior_scale=4)

    def _compare(self, parameters: Parameters) -> QuadratureComparison:
        return QuadratureComparison(student(parameters))

    def _predictive(self, parameters: Parameters) -> Callable[..., StudentT]:
        return lambda points=1: student(parameters, 1 / inputs.count("points", points, least=1))

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        with pm.Model(coords={"arm": self.names}) as model:
            mu, sd = self._pymc_prior()
            pm.Normal("x", mu=mu, sigma=sd, observed=self._data("x"))
        return model

    def likelihood(self, values: Values) -> Normal:
        return Normal(values["mu"][:, self._codes], np.sqrt(values["variance"])[:, self._codes])
