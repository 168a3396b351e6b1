"""The variance of Gaussian data whose mean is known."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Self

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.fields import Defaulted, field
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.model import Statistic
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.distributions.continuous import InverseGamma, Normal, StudentT
from bayes_ppl.models.conjugate.gaussian import normal_inverse_gamma as family
from bayes_ppl.models.conjugate.model import Averaged

if TYPE_CHECKING:
    import pymc as pm


class GaussianVariance(Averaged):
    """The variance of Gaussian data about a known ``mean``, under an Inverse-Gamma prior.

    Left out, ``prior_scale`` is ``prior_shape`` times the mean squared distance of the data from ``mean``.

    Examples
    --------
    >>> GaussianVariance(x=[1, 2, 4], mean=2, prior_shape=1, prior_scale=1).solve()["variance"]
    InverseGamma(alpha=2.5, scale=3.5)
    """

    mean: float = field("setting", "number", inputs.number, "the known mean")
    prior_shape: float = field("prior", "number", inputs.positive, "the prior's shape", default=0.5)
    prior_scale: Defaulted = field("prior", "number", inputs.positive, "the prior's scale", default=None)

    equations = (
        r"\sigma^2 \sim \mathrm{InverseGamma}(a, b)",
        r"x_i \mid \sigma^2 \sim \mathrm{Normal}(\mu, \sigma^2)",
    )

    def _settle(self) -> None:
        if self.prior_scale is None:
            default = self.prior_shape * self._squares() / max(self.x.size, 1)
            self._scale_positive("prior_scale", default, "x has a value other than mean")

    @classmethod
    def example(cls) -> Self:
        return cls(x=np.random.default_rng(0).normal(1.5, 1.3, 30), mean=1.5, prior_shape=3, prior_scale=4)

    def _squares(self) -> float:
        return float(np.square(self.x - self.mean).sum())

    def solve(self) -> Posterior:
        """Return the posterior: ``variance | x ~ InverseGamma(a + n / 2, b + sum((x - mean)^2) / 2)``.

        Its ``predictive(points=1)`` is the Student-t distribution of the mean of that many new observations.
        """
        n, squares = self.x.size, self._squares()
        a, b = family.update_variance(self.prior_shape, self.prior_scale, n, squares)

        def predictive(points: int = 1) -> StudentT:
            return StudentT(2 * a, self.mean, math.sqrt(b / a / inputs.count("points", points, least=1)))

        log_evidence = family.log_variance_evidence(n, squares, self.prior_shape, self.prior_scale)
        return self._posterior(predictive, log_evidence, prior_shape=a, prior_scale=b)

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        with pm.Model() as model:
            x, mean, a, b = map(self._data, ("x", "mean", "prior_shape", "prior_scale"))
            variance = pm.InverseGamma("variance", alpha=a, beta=b)
            pm.Normal("x", mu=mean, sigma=pm.math.sqrt(variance), observed=x, shape=x.shape)
        return model

    def prior_distribution(self) -> Joint:
        return Joint({"variance": InverseGamma(self.prior_shape, self.prior_scale)})

    def describe_prior(self) -> str:
        family = f"InverseGamma({self.prior_shape:.6g}, scale {self.prior_scale:.6g})"
        return f"variance ~ {family}{self._scaled_note()}"

    def likelihood(self, values: Values) -> Normal:
        return Normal(self.mean, np.sqrt(values["variance"])[:, None])

    def maximum_likelihood(self) -> dict[str, float]:
        return {"variance": squares / self.x.size} if (squares := self._squares()) else {}

    def statistics(self) -> dict[str, Statistic]:
        return super().statistics() | (family.shape_statistics() if self.x.size > 3 else {})
