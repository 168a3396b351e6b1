"""Which of several arms has the best mean waiting time."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from bayes_ppl.core.fields import Column, Defaulted
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.model import Model
from bayes_ppl.distributions.continuous import Gamma, InverseGamma
from bayes_ppl.distributions.lifetimes import BetaPrime, Weibull
from bayes_ppl.models.ab import answers, bootstrap, hazards
from bayes_ppl.models.ab.observations import ObservationsModel, like
from bayes_ppl.models.ab.posterior import ArmsPosterior
from bayes_ppl.models.conjugate.rates.gamma_exponential import GammaExponential
from bayes_ppl.models.conjugate.rates.gamma_prior import update

if TYPE_CHECKING:
    import pymc as pm


class ABWaiting(ObservationsModel):
    """Exponential waiting times in two or more arms, perhaps censored, compared on their mean ``1 / rate``.

    Longer counts as better, as for a time until churn; set ``lower_is_better`` for a delay. Uncensored times
    that vary more than exponential ones are compared by the Bayesian bootstrap.

    Parameters
    ----------
    x : array_like
        The time until each event, or until watching ended.
    censored : array_like
        1 where the event had not yet happened.
    arms : array_like
        The arm of each row.
    prior_shape, prior_rate : float, optional
        The Gamma prior that the arms share, as in ``GammaExponential``.

    Examples
    --------
    >>> model = ABWaiting(x=[2, 5, 8, 1, 1, 3], arms=list("AAABBB"), lower_is_better=True)
    >>> model.solve().prob_best.round(3)
    array([0.086, 0.914])
    """

    x: Column = like(GammaExponential, "x")
    censored: Column = like(GammaExponential, "censored")
    prior_shape: float = like(GammaExponential, "prior_shape")
    prior_rate: Defaulted = like(GammaExponential, "prior_rate")

    outcome = "x"
    metric = "mean time"
    _alternative_priors: ClassVar = {
        "the default prior": {},
        "the default prior with prior_shape 1": {"prior_shape": 1},
    }
    _misfit = "The times are not exponential"
    equations = (
        r"\lambda_j \sim \mathrm{Gamma}(a, b)",
        r"T_i \mid \lambda \sim \mathrm{Exponential}(\lambda_{j(i)})",
        r"x_i = \min(T_i, c_i)",
    )

    @classmethod
    def example(cls) -> Self:
        times = np.random.default_rng(0).exponential([2.0, 3.0] * 15)
        data = {"x": np.minimum(times, 5), "censored": times > 5}
        return cls(**data, arms=["A", "B"] * 15, prior_shape=3, prior_rate=5)  # type: ignore[arg-type]

    def _pool(self) -> Model:
        return GammaExponential(
            x=self.x, censored=self.censored, prior_shape=self.prior_shape, prior_rate=self.prior_rate
        )

    def _misfitting_values(self) -> dict[int, Array]:
        if self.censored.any():
            return {}
        return bootstrap.where_rejected(self._arm_values(), bootstrap.not_exponential)

    def _joint(self, shape: Any, rate: Any) -> dict[str, Any]:
        each = np.ones(len(self.names))
        return self._cells.joint(rate=Gamma(shape * each, rate * each))

    def solve(self) -> ArmsPosterior:
        """Return the posterior: an arm's events add to the shape, and all its times to the rate.

        Its ``predictive()`` is one new waiting time in each arm.
        """
        sums = self._cells.sums
        shape, rate = update(self.prior_shape, self.prior_rate, sums(1 - self.censored), sums(self.x))
        return ArmsPosterior(
            self,
            **self._joint(shape, rate),
            comparison=self._compare(InverseGamma(shape, rate)),
            log_evidence=self._log_evidence,
            predictive=lambda: BetaPrime(1.0, shape, rate),
        )

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        with pm.Model(coords={"arm": self.names}) as model:
            rates = pm.Gamma(
                "rate", alpha=self._data("prior_shape"), beta=self._data("prior_rate"), dims="arm"
            )
            rate = rates[answers.pymc_rows(self)]
            pm.Exponential("x", lam=rate, observed=self._data("x"))
            # Survival is the density over the hazard. pm.Censored would underflow for a long survivor.
            pm.Potential("censoring", -(self._data("censored") * pm.math.log(rate)).sum())
        return model

    def _metric_of(self, values: Values, rng: np.random.Generator) -> Array:
        return answers.with_bootstrap(self, 1 / values["rate"], rng)

    def _new_data(self, values: Values, rng: np.random.Generator) -> Array:
        return rng.exponential(1 / values["rate"])

    def prior_distribution(self) -> Joint:
        return Joint(**self._joint(self.prior_shape, self.prior_rate))

    def likelihood(self, values: Values) -> Weibull:
        """Return the distribution of the whole waiting times, before any is censored."""
        return Weibull(1.0, self._cells.spread(values["rate"]))

    def log_likelihood(self, values: Values) -> Array:
        time = self.likelihood(values)
        return np.where(self.censored, time.logsf(self.x), time.logpdf(self.x))

    def as_recorded(self, data: Array, rng: np.random.Generator) -> Array:
        """Censor simulated waiting times as the real ones of their arm were censored."""
        recorded = np.empty_like(data)
        for own, arm in zip(self._arm_rows, self._each_arm(), strict=True):
            recorded[:, own] = arm.as_recorded(data[:, own], rng)
        return recorded

    def as_recorded_for_pymc(self, data: Array, rng: np.random.Generator) -> Array:
        recorded = np.empty_like(data)
        for own in (self.arms == name for name in self.names):
            arm = self._pooled.replace(x=self.x[own], censored=self.censored[own])
            recorded[:, own] = arm.as_recorded_for_pymc(data[:, own], rng)
        return recorded

    def objection(self, leader: int) -> str | None:
        """Censoring makes the exponential's mean depend on the hazard's shape; a lead must survive that."""
        if self.trust_model or not self.censored.any():
            return None
        seen = (own[self.x[own] > 0] for own in self._arm_rows)
        arms = {
            arm: (self.x[own], 1.0 - self.censored[own])
            for arm, own in enumerate(seen)
            if np.sum(1 - self.censored[own]) >= bootstrap.LEAST_VALUES
        }
        fits = {arm: hazards.fit(*columns) for arm, columns in arms.items()}
        for arm in sorted(arms.keys() - {leader}) if leader in arms else ():
            short, long = (leader, arm) if self.lower_is_better else (arm, leader)
            doubt = hazards.weibull_doubt(fits[short], fits[long], self.threshold)
            if doubt := doubt or hazards.tail_doubt(arms[short], arms[long]):
                return (
                    f"the hazards of {self.names[leader]} and {self.names[arm]} may differ in shape, which "
                    f"with censoring biases the exponential means given here. {doubt}"
                )
        return None

    def remarks(self) -> list[str]:
        advice = "The times are not exponential."
        return super().remarks() or bootstrap.caution(self._cells, 1 - self.censored, self.x, advice)

    def with_observed(self, observed: Array) -> Self:
        return self.replace(x=observed, censored=self._pooled.with_observed(observed).fields()["censored"])

    @np.errstate(divide="ignore", invalid="ignore")
    def tally(self) -> dict[str, Any]:
        events, time = self._cells.sums(1 - self.censored).astype(int), self._cells.sums(self.x)
        return {"events": events, "censored": self._sizes - events, "time_per_event": time / events}
