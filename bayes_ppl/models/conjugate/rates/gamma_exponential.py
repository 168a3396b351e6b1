"""The rate of exponential waiting times, some of which may be censored."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

import numpy as np

from bayes_ppl.core.joint import Values
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.distributions.lifetimes import BetaPrime, Weibull
from bayes_ppl.models.conjugate.rates.censoring import RightCensored
from bayes_ppl.models.conjugate.rates.gamma_prior import GammaPrior, update

if TYPE_CHECKING:
    import pymc as pm


class GammaExponential(RightCensored, GammaPrior):
    """Exponential waiting times under a Gamma prior, with censoring on the right.

    The posterior's ``predictive()`` is the Lomax distribution of one new waiting time.

    Examples
    --------
    >>> GammaExponential(x=[2, 5, 8], censored=[0, 0, 1], prior_shape=1, prior_rate=3).solve()["rate"]
    Gamma(alpha=3, rate=18)
    """

    equations = (
        r"\lambda \sim \mathrm{Gamma}(a, b)",
        r"T_i \mid \lambda \sim \mathrm{Exponential}(\lambda)",
        r"x_i = \min(T_i, c_i)",
    )

    @classmethod
    def example(cls) -> Self:
        times = np.random.default_rng(0).exponential(2.0, 24)
        return cls(x=np.minimum(times, 4), censored=times > 4, prior_shape=3, prior_rate=5)

    def _totals(self) -> tuple[float, float]:
        return self.x.size - float(self.censored.sum()), float(self.x.sum())

    def solve(self) -> Posterior:
        """Return the posterior: with d events, ``rate | x ~ Gamma(a + d, b + sum(x))``."""
        a, b = update(self.prior_shape, self.prior_rate, *self._totals())
        return self._posterior(lambda: BetaPrime(1.0, a, b), prior_shape=a, prior_rate=b)

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        with pm.Model() as model:
            x, censored, a, b = map(self._data, ("x", "censored", "prior_shape", "prior_rate"))
            rate = pm.Gamma("rate", alpha=a, beta=b)
            pm.Exponential("x", lam=rate, observed=x, shape=x.shape)
            # Survival is the density over the hazard. pm.Censored takes one below 1e-308 for impossible.
            pm.Potential("censoring", -(censored * pm.math.log(rate)).sum())
        return model

    def likelihood(self, values: Values) -> Weibull:
        return Weibull(1.0, values["rate"][:, None])
