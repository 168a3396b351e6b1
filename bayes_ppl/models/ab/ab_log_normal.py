"""Which of several arms has the best mean, for positive and skewed values."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Self

import numpy as np

from bayes_ppl.core.fields import Column
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.distributions.logarithmic import LogNormalValue, LogStudentT
from bayes_ppl.models.ab.comparison import MonteCarloComparison
from bayes_ppl.models.ab.families import NormalArms, log_mean, student
from bayes_ppl.models.ab.model import DrawnModel
from bayes_ppl.models.ab.pairs import Parameters, like
from bayes_ppl.models.conjugate.gaussian.log_normal import LogNormal

if TYPE_CHECKING:
    import pymc as pm


class ABLogNormal(NormalArms, DrawnModel):
    """Log-normal values in two or more arms, compared by exact draws on their mean.

    The mean is ``exp(mu + variance / 2)``, and the prior is on the logarithms. To compare medians, give
    the logarithms to ``ABNormal``. The posterior's ``predictive()`` is one new value in each arm.

    Examples
    --------
    >>> ABLogNormal.example().solve().recommendation.action
    'choose'
    """

    x: Column = like(LogNormal, "x")

    pair = LogNormal
    outcome = "x"
    metric = "mean"
    equations = (
        r"\sigma_j^2 \sim \mathrm{InverseGamma}(a, b)",
        r"\mu_j \mid \sigma_j^2 \sim \mathrm{Normal}(m, \sigma_j^2 / \kappa)",
        r"\log x_i \mid \mu, \sigma^2 \sim \mathrm{Normal}(\mu_{j(i)}, \sigma_{j(i)}^2)",
    )

    @classmethod
    def example(cls) -> Self:
        x = np.random.default_rng(0).lognormal([1.0, 1.4] * 20, [0.5, 0.7] * 20)
        return cls(x=x, arms=["A", "B"] * 20, prior_mean=1, prior_count=0.7, prior_shape=4, prior_scale=1.5)

    def _compare(self, parameters: Parameters) -> MonteCarloComparison:
        joint = Joint(**self._joint(parameters))

        def draw(size: int, rng: np.random.Generator) -> Array:
            return log_mean(joint.draw(size, rng))

        return self._monte_carlo(draw, logarithmic=True)

    def _predictive(self, parameters: Parameters) -> Callable[..., LogStudentT]:
        return lambda: LogStudentT(**student(parameters, 1).parameters())

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        with pm.Model(coords={"arm": self.names}) as model:
            mu, sd = self._pymc_prior()
            pm.LogNormal("x", mu=mu, sigma=sd, observed=self._data("x"))
        return model

    def cautions(self) -> list[str]:
        return self._not_log_normal()

    def likelihood(self, values: Values) -> LogNormalValue:
        return LogNormalValue(values["mu"][:, self._codes], np.sqrt(values["variance"])[:, self._codes])
