"""Which of several arms has the best mean."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.fields import Column, Converted
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Values
from bayes_ppl.core.model import Model
from bayes_ppl.distributions.continuous import Normal
from bayes_ppl.models.ab import answers, bootstrap, normal
from bayes_ppl.models.ab.ab_summary import ABSummary
from bayes_ppl.models.ab.observations import ObservationsModel, like
from bayes_ppl.models.ab.posterior import ArmsPosterior
from bayes_ppl.models.conjugate.gaussian.gaussian import Gaussian

if TYPE_CHECKING:
    import pymc as pm


class ABNormal(ObservationsModel, normal.NormalArms):
    """Gaussian values in two or more arms, each with its own variance, compared on their mean.

    Values that are too skewed for Student's t are compared by the Bayesian bootstrap.

    Parameters
    ----------
    x : array_like
        One value for each row.
    mean, sd, n : array_like
        Or each arm's mean, standard deviation and number of values. The model is then an ``ABSummary``.
    arms : array_like
        The arm of each row.
    prior_mean, prior_count, prior_shape, prior_scale : float, optional
        The Normal-Inverse-Gamma prior that the arms share, as in ``Gaussian``.

    Examples
    --------
    >>> posterior = ABNormal(x=[4.1, 5.0, 4.6, 5.9, 6.3, 5.2], arms=list("AAABBB")).solve()
    >>> posterior.prob_best.round(3)
    array([0.02, 0.98])
    """

    x: Column = like(Gaussian, "x", default=None)
    mean: Column = like(ABSummary, "mean", default=None)
    sd: Column = like(ABSummary, "sd", default=None)
    n: Column = like(ABSummary, "n", default=None)
    arms: Converted[Any, Any] = like(ABSummary, "arms")

    outcome = "x"
    _misfit, _positive = "The values are skewed", False
    equations = (
        *normal.EQUATIONS,
        r"x_i \mid \mu, \sigma^2 \sim \mathrm{Normal}(\mu_{j(i)}, \sigma_{j(i)}^2)",
    )

    def __new__(cls, *_: Any, **given: Any) -> Any:
        stated = {name: value for name, value in given.items() if value is not None}
        data = [name for name in ("x", "mean", "sd", "n") if name in stated]
        if data == ["mean", "sd", "n"]:
            for name in stated:
                inputs.choice("a field beside mean, sd and n", name, list(ABSummary.specs))
            return ABSummary(**stated)
        # Copying and unpickling give no fields at all.
        if data == ["x"] and "arms" not in stated:
            raise InputError("arms must give the label of each value in x; got arms=None.")
        if given and data != ["x"]:
            raise InputError(f"give either x, or mean, sd and n; got {', '.join(data) or 'neither'}.")
        return super().__new__(cls, **given)

    @classmethod
    def example(cls) -> Self:
        x = np.random.default_rng(0).normal([5.0, 5.8] * 20, [1.0, 1.4] * 20)
        return cls(x=x, arms=["A", "B"] * 20, prior_mean=5, prior_count=0.7, prior_shape=3, prior_scale=4)

    def _pool(self) -> Model:
        pooled = Gaussian(x=self.x, **normal.prior_of(self))
        return normal.scaled_within_arms(pooled, self._arm_values())

    def _misfitting_values(self) -> dict[int, Array]:
        return bootstrap.where_rejected(self._arm_values(), bootstrap.skewed)

    def solve(self) -> ArmsPosterior:
        """Return the posterior: each arm's rows update the prior, and its ``mu`` alone is Student's t.

        Its ``predictive(points=1)`` is the mean of that many new values in each arm.
        """
        after = normal.update(self._each_arm())
        return ArmsPosterior(
            self,
            **normal.joint(after, self._cells),
            comparison=self._compare(normal.student(after)),
            log_evidence=self._log_evidence,
            predictive=lambda points=1: normal.student(after, 1 / inputs.count("points", points, least=1)),
        )

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        with pm.Model(coords={"arm": self.names}) as model:
            mu, sd, _ = normal.pymc_prior(self)
            pm.Normal("x", mu=mu, sigma=sd, observed=self._data("x"))
        return model

    def _metric_of(self, values: Values, rng: np.random.Generator) -> Array:
        return answers.with_bootstrap(self, values["mu"], rng)

    def likelihood(self, values: Values) -> Normal:
        return Normal(*self._of_rows(values))
