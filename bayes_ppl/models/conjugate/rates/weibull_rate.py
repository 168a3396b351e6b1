"""The rate of Weibull lifetimes whose shape is known."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Self

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.fields import field
from bayes_ppl.core.inputs import InputError
from bayes_ppl.core.joint import Values
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.distributions.lifetimes import BetaPrime, Weibull
from bayes_ppl.models.conjugate.rates.censoring import RightCensored
from bayes_ppl.models.conjugate.rates.gamma_prior import GammaPrior, update

if TYPE_CHECKING:
    import pymc as pm


class WeibullRate(RightCensored, GammaPrior):
    """Lifetimes that outlast x with probability ``exp(-rate * x ** shape)``, with censoring on the right.

    ``rate`` has a Gamma prior; the usual Weibull scale is ``rate ** (-1 / shape)``. The posterior's
    ``predictive()`` is the Burr distribution of one new lifetime.

    Examples
    --------
    >>> WeibullRate(x=[1, 2, 3], shape=2, prior_shape=1, prior_rate=4).solve()["rate"]
    Gamma(alpha=4, rate=18)
    """

    shape: float = field("setting", "number", inputs.positive, "the known Weibull shape")

    equations = (
        r"\lambda \sim \mathrm{Gamma}(a, b)",
        r"P(T_i > t \mid \lambda) = \exp(-\lambda t^k)",
        r"x_i = \min(T_i, c_i)",
    )

    def _settle(self) -> None:
        inputs.positives("x", self.x)
        if self.x.size and abs(self.shape * math.log10(self.x.max())) > 90:
            raise InputError(
                f"the largest x ** shape must lie between 1e-90 and 1e90; got x={self.x.max():.6g} and "
                f"shape={self.shape:.6g}. Measure x in units that bring it nearer to 1."
            )
        super()._settle()

    @classmethod
    def example(cls) -> Self:
        times = 2 * np.random.default_rng(0).weibull(1.7, 24)
        return cls(x=np.minimum(times, 3), censored=times > 3, shape=1.7, prior_shape=3, prior_rate=8)

    def _totals(self) -> tuple[float, float]:
        return self.x.size - float(self.censored.sum()), float(np.sum(self.x**self.shape))

    def solve(self) -> Posterior:
        """Return the posterior: with d events, ``rate | x ~ Gamma(a + d, b + sum(x ** shape))``."""
        a, b = update(self.prior_shape, self.prior_rate, *self._totals())
        return self._posterior(lambda: BetaPrime(1.0, a, b, self.shape), prior_shape=a, prior_rate=b)

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        with pm.Model() as model:
            x, censored, k, a, b = map(self._data, ("x", "censored", "shape", "prior_shape", "prior_rate"))
            rate = pm.Gamma("rate", alpha=a, beta=b)
            pm.Weibull("x", alpha=k, beta=rate ** (-1 / k), observed=x, shape=x.shape)
            # Survival is the density over the hazard, as in GammaExponential.
            pm.Potential("censoring", -(censored * (pm.math.log(rate * k) + (k - 1) * pm.math.log(x))).sum())
        return model

    def likelihood(self, values: Values) -> Weibull:
        return Weibull(self.shape, values["rate"][:, None])
