"""Which of several arms earns most for each user, when most users pay nothing."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from bayes_ppl.core.fields import Column, field
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.model import Model, Statistic
from bayes_ppl.distributions.continuous import Beta
from bayes_ppl.distributions.logarithmic import LogNormalValue, LogStudentT
from bayes_ppl.models.ab.comparison import MonteCarloComparison
from bayes_ppl.models.ab.families import NormalArms, log_mean, student
from bayes_ppl.models.ab.hurdle import Hurdle
from bayes_ppl.models.ab.model import DrawnModel
from bayes_ppl.models.ab.pairs import Parameters, like
from bayes_ppl.models.conjugate.gaussian.log_normal import LogNormal
from bayes_ppl.models.conjugate.model import non_negatives
from bayes_ppl.models.conjugate.proportions.beta_binomial import BetaBinomial
from bayes_ppl.numerics.special import log_beta_binomial, log_binomial

if TYPE_CHECKING:
    import pymc as pm

_AMOUNT_PRIOR = ("prior_mean", "prior_count", "prior_shape", "prior_scale")


class ABRevenue(NormalArms, DrawnModel):
    """Revenue with many zeros in two or more arms, compared by exact draws on the mean for each user.

    A user pays with probability ``theta``, and then a log-normal amount, so the mean is
    ``theta * exp(mu + variance / 2)``. The posterior's ``predictive()`` is one new user in each arm.

    Examples
    --------
    >>> ABRevenue.example().solve().prob_best.round(1)
    array([0.1, 0.9])
    """

    x: Column = field("data", "column", non_negatives, "what each user paid; 0 for nothing")
    alpha: float = like(BetaBinomial, "alpha")
    beta: float = like(BetaBinomial, "beta")
    # Under a weaker prior, an arm without payers could win on the amounts that nobody has paid.
    prior_count: float = like(LogNormal, "prior_count", default=1.0)
    prior_shape: float = like(LogNormal, "prior_shape", default=2.0)

    pair = LogNormal
    outcome = "x"
    metric = "revenue per user"
    _alternative_priors: ClassVar = {
        "the default prior": {},
        "a prior half as strong": {"alpha": 0.5, "beta": 0.5, "prior_count": 0.5, "prior_shape": 1},
    }
    equations = (
        r"\theta_j \sim \mathrm{Beta}(\alpha, \beta)",
        r"\sigma_j^2 \sim \mathrm{InverseGamma}(a, b)",
        r"\mu_j \mid \sigma_j^2 \sim \mathrm{Normal}(m, \sigma_j^2 / \kappa)",
        r"\Pr(x_i > 0 \mid \theta) = \theta_{j(i)}",
        r"\log x_i \mid x_i > 0, \mu, \sigma^2 \sim \mathrm{Normal}(\mu_{j(i)}, \sigma_{j(i)}^2)",
    )

    def _pool(self) -> None:
        paid = self.x[self.x > 0]
        if None in (self.prior_mean, self.prior_scale) and not (paid.size and np.ptp(paid)):
            raise InputError(
                "x must hold two different amounts above zero, unless prior_mean and prior_scale are given; "
                f"got {np.unique(paid).size}. With one fixed price, use ABTest."
            )
        pooled = LogNormal(x=paid, **{name: getattr(self, name) for name in _AMOUNT_PRIOR})
        filled = {name: getattr(pooled, name) for name in _AMOUNT_PRIOR}
        self._set(**filled, _pooled=pooled, scaled_from_data=pooled.scaled_from_data)

    @classmethod
    def example(cls) -> Self:
        rng = np.random.default_rng(0)
        x = rng.lognormal([3.0, 3.1] * 40, 0.6) * (rng.random(80) < [0.3, 0.45] * 40)
        prior: dict[str, Any] = dict(zip(_AMOUNT_PRIOR, (3, 0.7, 4, 1.5), strict=True))
        return cls(x=x, arms=["A", "B"] * 40, alpha=3, beta=5, **prior)

    def _pair_on(self, rows: Array) -> Model:
        return self._pooled.replace(x=self.x[rows][self.x[rows] > 0])

    def _solve_arm(self, rows: Array) -> tuple[Mapping[str, Any], Callable[[], Any]]:
        amounts, of_amounts = super()._solve_arm(rows)
        k, n = np.count_nonzero(self.x[rows]), len(rows)

        def log_evidence() -> Any:
            # Who paid is known, so the ways to choose k of n users are taken out of the count's probability.
            ways = log_binomial(k, n, 0.5) + n * np.log(2)
            return of_amounts() + log_beta_binomial(k, n, self.alpha, self.beta) - ways

        return {**amounts, "alpha": self.alpha + k, "beta": self.beta + (n - k)}, log_evidence

    def _joint(self, parameters: Parameters) -> dict[str, Any]:
        joint = super()._joint(parameters)
        return joint | {
            "factors": {"theta": Beta(parameters["alpha"], parameters["beta"])} | joint["factors"]
        }

    def _compare(self, parameters: Parameters) -> MonteCarloComparison:
        amounts = Joint(**super()._joint(parameters))

        def draw(size: int, rng: np.random.Generator) -> Array:
            # Gamma(a) is Gamma(a + 1) times U^(1/a); in logs, a tiny chance of paying does not round to 0.
            paying, leaving = (
                np.log(rng.standard_gamma(a + 1, (size, len(a)))) - rng.exponential(1 / a, (size, len(a)))
                for a in (parameters["alpha"], parameters["beta"])
            )
            return paying - np.logaddexp(paying, leaving) + log_mean(amounts.draw(size, rng))

        return self._monte_carlo(draw, logarithmic=True)

    def _predictive(self, parameters: Parameters) -> Callable[..., Hurdle]:
        chance = Beta(parameters["alpha"], parameters["beta"]).mean()
        return lambda: Hurdle(chance, LogStudentT(**student(parameters, 1).parameters()))

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        with pm.Model(coords={"arm": self.names}) as model:
            theta = pm.Beta("theta", alpha=self._data("alpha"), beta=self._data("beta"), dims="arm")
            mu, sd = self._pymc_prior()
            paying = theta[model["arm_of_row"].astype("int64")]
            pm.HurdleLogNormal("x", psi=paying, mu=mu, sigma=sd, observed=self._data("x"))
        return model

    def describe_prior(self) -> str:
        theta = f"theta ~ Beta({self.alpha:.12g}, {self.beta:.12g})"
        return f"in each arm, {theta}; {self._pooled.describe_prior()}"

    def cautions(self) -> list[str]:
        return self._not_log_normal()

    def likelihood(self, values: Values) -> Hurdle:
        amount = LogNormalValue(values["mu"][:, self._codes], np.sqrt(values["variance"])[:, self._codes])
        return Hurdle(values["theta"][:, self._codes], amount)

    def observed_metric(self) -> Array | None:
        return super().tally()["mean"] if max(self.alpha, self.beta) <= 1 else None

    def tally(self) -> dict[str, Any]:
        return {"users": self._sizes, "payers": self._sums(self.x > 0), "mean": super().tally()["mean"]}

    def maximum_likelihood(self) -> dict[str, Array]:
        return super().maximum_likelihood() | {"theta": self._sums(self.x > 0) / self._sizes}

    def _pooled_statistics(self) -> dict[str, Statistic]:
        return {
            "zeros": lambda data: np.sum(data == 0, axis=1),
            "mean": lambda data: data.mean(axis=1),
            "maximum": lambda data: data.max(axis=1),
        }
