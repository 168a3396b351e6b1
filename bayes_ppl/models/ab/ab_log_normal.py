"""Which of several arms has the best mean, for positive and skewed values."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np

from bayes_ppl.core.fields import Column
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.model import Model
from bayes_ppl.distributions.logarithmic import LogNormalValue, LogStudentT
from bayes_ppl.models.ab import answers, bootstrap, normal
from bayes_ppl.models.ab.observations import ObservationsModel, like
from bayes_ppl.models.ab.posterior import ArmsPosterior
from bayes_ppl.models.conjugate.gaussian.log_normal import LogNormal

if TYPE_CHECKING:
    import pymc as pm


class ABLogNormal(ObservationsModel, normal.NormalArms):
    """Skewed, positive values in two or more arms, compared by exact draws on their mean.

    The mean is ``exp(mu + variance / 2)`` if the values may be log-normal, and otherwise comes from the
    Bayesian bootstrap. To compare medians, give the logarithms to ``ABNormal``.

    Parameters
    ----------
    x : array_like
        One value above zero for each row.
    arms : array_like
        The arm of each row.
    prior_mean, prior_count, prior_shape, prior_scale : float, optional
        The Normal-Inverse-Gamma prior that the arms share, as in ``LogNormal``.

    Examples
    --------
    >>> ABLogNormal.example().solve().recommendation.action
    'choose'
    """

    x: Column = like(LogNormal, "x")

    outcome = "x"
    _misfit = "The values are not log-normal"
    equations = (
        *normal.EQUATIONS,
        r"\log x_i \mid \mu, \sigma^2 \sim \mathrm{Normal}(\mu_{j(i)}, \sigma_{j(i)}^2)",
    )

    @classmethod
    def example(cls) -> Self:
        x = np.random.default_rng(0).lognormal([1.0, 1.4] * 20, [0.5, 0.7] * 20)
        return cls(x=x, arms=["A", "B"] * 20, prior_mean=1, prior_count=0.7, prior_shape=4, prior_scale=1.5)

    def _pool(self) -> Model:
        pooled = LogNormal(x=self.x, **normal.prior_of(self))
        return normal.scaled_within_arms(pooled, self._arm_values())

    def _misfitting_values(self) -> dict[int, Array]:
        rejects = partial(bootstrap.not_log_normal, cautious=self.cautious_shapes)
        return bootstrap.where_rejected(self._arm_values(), rejects)

    def solve(self) -> ArmsPosterior:
        """Return the posterior: each arm's logarithms update the prior. ``predictive()`` is one new value."""
        after = normal.update(self._each_arm())
        joint = normal.joint(after, self._cells)

        def draw(size: int, rng: np.random.Generator) -> Array:
            return self._shape_free(normal.log_mean(Joint(**joint).draw(size, rng)), rng, np.log)

        return ArmsPosterior(
            self,
            **joint,
            comparison=self._monte_carlo(draw, logarithmic=True),
            log_evidence=self._log_evidence,
            predictive=lambda: LogStudentT(**normal.student(after, 1).parameters()),
        )

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        with pm.Model(coords={"arm": self.names}) as model:
            mu, sd, _ = normal.pymc_prior(self)
            pm.LogNormal("x", mu=mu, sigma=sd, observed=self._data("x"))
        return model

    def _metric_of(self, values: Values, rng: np.random.Generator) -> Array:
        return answers.with_bootstrap(self, values["mu"] + values["variance"] / 2, rng, np.log)

    def _new_data(self, values: Values, rng: np.random.Generator) -> Array:
        return rng.lognormal(values["mu"], np.sqrt(values["variance"]))

    def likelihood(self, values: Values) -> LogNormalValue:
        return LogNormalValue(*self._of_rows(values))

    def residuals(self, data: Array) -> Array | None:
        return super().residuals(np.log(data))
