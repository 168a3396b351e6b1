"""Which of several arms earns most for each user, when most users pay nothing."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.fields import Column, field
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.model import Model, Statistic
from bayes_ppl.distributions.continuous import Beta
from bayes_ppl.distributions.logarithmic import LogNormalValue, LogStudentT
from bayes_ppl.models.ab import answers, bootstrap, normal
from bayes_ppl.models.ab.hurdle import Hurdle
from bayes_ppl.models.ab.observations import ObservationsModel, like
from bayes_ppl.models.ab.posterior import ArmsPosterior
from bayes_ppl.models.conjugate.gaussian.log_normal import LogNormal
from bayes_ppl.models.conjugate.proportions import beta_prior
from bayes_ppl.models.conjugate.proportions.beta_binomial import BetaBinomial
from bayes_ppl.numerics.special import log_beta_binomial, log_binomial, log_standard_gamma

if TYPE_CHECKING:
    import pymc as pm


class ABRevenue(ObservationsModel, normal.NormalArms):
    """Revenue with many zeros in two or more arms, compared by exact draws on the mean for each user.

    A user pays with probability ``theta``. A payer's mean amount is ``exp(mu + variance / 2)`` if the amounts
    may be log-normal, and otherwise comes from the Bayesian bootstrap.

    Parameters
    ----------
    x : array_like
        What each user paid; 0 for nothing.
    arms : array_like
        The arm of each row.
    alpha, beta : float
        The Beta prior on ``theta``.
    prior_mean, prior_count, prior_shape, prior_scale : float, optional
        The Normal-Inverse-Gamma prior that the arms share, as in ``LogNormal``.

    Examples
    --------
    >>> ABRevenue.example().solve().prob_best.round(1)
    array([0.1, 0.9])
    """

    x: Column = field("data", "column", inputs.non_negatives, "what each user paid; 0 for nothing")
    # Under a weaker prior, an arm without payers could win on the amounts that nobody has paid.
    prior_count: float = like(LogNormal, "prior_count", default=1.0)
    prior_shape: float = like(LogNormal, "prior_shape", default=2.0)
    alpha: float = like(BetaBinomial, "alpha")
    beta: float = like(BetaBinomial, "beta")

    outcome = "x"
    metric = "revenue per user"
    _alternative_priors: ClassVar = {
        "the default prior": {},
        "a prior half as strong": {"alpha": 0.5, "beta": 0.5, "prior_count": 0.5, "prior_shape": 1},
    }
    _misfit = "The amounts paid are not log-normal"
    equations = (
        r"\theta_j \sim \mathrm{Beta}(\alpha, \beta)",
        *normal.EQUATIONS,
        r"\Pr(x_i > 0 \mid \theta) = \theta_{j(i)}",
        r"\log x_i \mid x_i > 0, \mu, \sigma^2 \sim \mathrm{Normal}(\mu_{j(i)}, \sigma_{j(i)}^2)",
    )

    @classmethod
    def example(cls) -> Self:
        rng = np.random.default_rng(0)
        x = rng.lognormal([3.0, 3.1] * 40, 0.6) * (rng.random(80) < [0.3, 0.45] * 40)
        prior: dict[str, Any] = dict(zip(normal.FIELDS, (3, 0.7, 4, 1.5), strict=True))
        return cls(x=x, arms=["A", "B"] * 40, alpha=3, beta=5, **prior)

    def _pool(self) -> Model:
        paid = self.x[self.x > 0]
        if None in (self.prior_mean, self.prior_scale) and not (paid.size and np.ptp(paid)):
            raise InputError(
                "x must hold two different amounts above zero, unless prior_mean and prior_scale are given; "
                f"got {np.unique(paid).size}. With one fixed price, use ABTest."
            )
        return LogNormal(x=paid, **normal.prior_of(self))

    def _arm_values(self) -> Iterator[Array]:
        return (x[x > 0] for x in super()._arm_values())

    def _each_arm(self) -> Iterator[Model]:
        return (self._pooled.replace(x=paid) for paid in self._arm_values())

    def _misfitting_values(self) -> dict[int, Array]:
        rejects = partial(bootstrap.not_log_normal, cautious=self.cautious_shapes)
        return bootstrap.where_rejected(self._arm_values(), rejects)

    def solve(self) -> ArmsPosterior:
        """Return the posterior: who paid updates ``theta``, and what they paid ``mu`` and ``variance``.

        Its ``predictive()`` is one new user in each arm.
        """
        k, n = self._cells.sums(self.x > 0), self._sizes
        theta = Beta(*beta_prior.update(self.alpha, self.beta, k, n - k))
        after = normal.update(self._each_arm())
        amounts = Joint(**normal.joint(after, self._cells))

        def draw(size: int, rng: np.random.Generator) -> Array:
            paying, leaving = (log_standard_gamma(rng, a, (size, len(a))) for a in (theta.alpha, theta.beta))
            amount = self._shape_free(normal.log_mean(amounts.draw(size, rng)), rng, np.log)
            return paying - np.logaddexp(paying, leaving) + amount

        def log_evidence() -> float:
            # Who paid is known, so the ways to choose k of n users are taken out of the count's probability.
            ways = log_binomial(k, n, 0.5) + n * np.log(2)
            return self._log_evidence() + np.sum(log_beta_binomial(k, n, self.alpha, self.beta) - ways)

        return ArmsPosterior(
            self,
            **normal.joint(after, self._cells, theta=theta),
            comparison=self._monte_carlo(draw, logarithmic=True),
            log_evidence=log_evidence,
            predictive=lambda: Hurdle(theta.mean(), LogStudentT(**normal.student(after, 1).parameters())),
        )

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        with pm.Model(coords={"arm": self.names}) as model:
            theta = pm.Beta("theta", alpha=self._data("alpha"), beta=self._data("beta"), dims="arm")
            mu, sd, arm = normal.pymc_prior(self)
            pm.HurdleLogNormal("x", psi=theta[arm], mu=mu, sigma=sd, observed=self._data("x"))
        return model

    @np.errstate(divide="ignore")
    def _metric_of(self, values: Values, rng: np.random.Generator) -> Array:
        logs = values["mu"] + values["variance"] / 2
        amount = answers.with_bootstrap(self, logs, rng, np.log)
        return np.log(values["theta"]) + amount

    def _values_of(self, own: Array) -> Array:
        return self.x[own & (self.x != 0)]

    def _new_data(self, values: Values, rng: np.random.Generator) -> Array:
        return rng.binomial(1, values["theta"]) * rng.lognormal(values["mu"], np.sqrt(values["variance"]))

    def prior_distribution(self) -> Joint:
        theta = Beta(*(np.full(len(self.names), shape) for shape in (self.alpha, self.beta)))
        return Joint(**normal.joint(normal.prior_of(self), self._cells, theta=theta))

    def describe_prior(self) -> str:
        theta = f"theta ~ Beta({self.alpha:.12g}, {self.beta:.12g})"
        return f"in each arm, {theta}; {self._pooled.describe_prior()}"

    def likelihood(self, values: Values) -> Hurdle:
        return Hurdle(self._cells.spread(values["theta"]), LogNormalValue(*self._of_rows(values)))

    def observed_metric(self) -> Array | None:
        return super().tally()["mean"] if max(self.alpha, self.beta) <= 1 else None

    def tally(self) -> dict[str, Any]:
        payers = self._cells.sums(self.x > 0).astype(int)
        return {"users": self._sizes, "payers": payers, "mean": super().tally()["mean"]}

    def maximum_likelihood(self) -> dict[str, Array]:
        return super().maximum_likelihood() | {"theta": self._cells.sums(self.x > 0) / self._sizes}

    def statistics(self) -> dict[str, Statistic]:
        overall: dict[str, Statistic] = {
            "zeros": lambda data: np.sum(data == 0, axis=1),
            "mean": lambda data: data.mean(axis=1),
            "maximum": lambda data: data.max(axis=1),
        }
        return overall | self._lifts()
