"""Which of several arms has the best mean waiting time."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayes_ppl.core.fields import Column
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values
from bayes_ppl.distributions.continuous import InverseGamma
from bayes_ppl.distributions.lifetimes import BetaPrime, Weibull
from bayes_ppl.models.ab.comparison import QuadratureComparison
from bayes_ppl.models.ab.families import GammaArms
from bayes_ppl.models.ab.pairs import Parameters, like
from bayes_ppl.models.conjugate.rates.gamma_exponential import GammaExponential

if TYPE_CHECKING:
    import pymc as pm


class ABWaiting(GammaArms):
    """Exponential waiting times in two or more arms, perhaps censored, compared on their mean.

    The mean is ``1 / rate``. Longer counts as better, as for a time until churn; set ``lower_is_better``
    for a delay. The posterior's ``predictive()`` is one new waiting time in each arm.

    Examples
    --------
    >>> model = ABWaiting(x=[2, 5, 8, 1, 1, 3], arms=list("AAABBB"), lower_is_better=True)
    >>> model.solve().prob_best.round(3)
    array([0.086, 0.914])
    """

    x: Column = like(GammaExponential, "x")
    censored: Column = like(GammaExponential, "censored")

    pair = GammaExponential
    outcome = "x"
    metric = "mean time"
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

    def _compare(self, parameters: Parameters) -> QuadratureComparison:
        return QuadratureComparison(InverseGamma(parameters["prior_shape"], parameters["prior_rate"]))

    def _predictive(self, parameters: Parameters) -> Callable[..., BetaPrime]:
        return lambda: BetaPrime(1.0, parameters["prior_shape"], parameters["prior_rate"])

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        with pm.Model(coords={"arm": self.names}) as model:
            rate = self._pymc_prior()
            pm.Exponential("x", lam=rate, observed=self._data("x"))
            # Survival is the density over the hazard. pm.Censored would underflow for a long survivor.
            pm.Potential("censoring", -(self._data("censored") * pm.math.log(rate)).sum())
        return model

    def likelihood(self, values: Values) -> Weibull:
        """Return the distribution of the whole waiting times, before any is censored."""
        return Weibull(1.0, values["rate"][:, self._codes])

    def log_likelihood(self, values: Values) -> Array:
        time = self.likelihood(values)
        return np.where(self.censored, time.logsf(self.x), time.logpdf(self.x))

    def as_recorded(self, data: Array, rng: np.random.Generator) -> Array:
        """Censor simulated waiting times as the real ones of their arm were censored."""
        recorded = np.empty_like(data)
        for rows in self._rows:
            recorded[:, rows] = self._pair_on(rows).as_recorded(data[:, rows], rng)
        return recorded

    def cautions(self) -> list[str]:
        return self._overdispersion(1 - self.censored, self.x, "The times are not exponential.")

    def with_observed(self, observed: Array) -> Self:
        return self.replace(x=observed, censored=self._pooled.with_observed(observed).fields()["censored"])

    @np.errstate(divide="ignore", invalid="ignore")
    def tally(self) -> dict[str, Any]:
        events, time = self._sums(1 - self.censored).astype(int), self._sums(self.x)
        return {"events": events, "censored": self._sizes - events, "time_per_event": time / events}
