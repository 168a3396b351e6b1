"""The rate of Gamma data whose shape is known."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.fields import Column, field
from bayes_ppl.core.joint import Values
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.distributions.continuous import Gamma
from bayes_ppl.distributions.lifetimes import BetaPrime
from bayes_ppl.models.conjugate.rates.gamma_prior import GammaPrior, update

if TYPE_CHECKING:
    import pymc as pm


class GammaRate(GammaPrior):
    """Gamma data of known ``shape``, with a Gamma prior on their rate.

    The posterior's ``predictive()`` is the scaled Beta-prime distribution of one new observation.

    Examples
    --------
    >>> GammaRate(x=[2, 5, 8], shape=2.5, prior_shape=1, prior_rate=3).solve()["rate"]
    Gamma(alpha=8.5, rate=18)
    """

    x: Column = field("data", "column", inputs.positives, "the observations, all above zero")
    shape: float = field("setting", "number", inputs.positive, "the known shape of the observations")

    outcome = "x"
    equations = (r"\lambda \sim \mathrm{Gamma}(a, b)", r"x_i \mid \lambda \sim \mathrm{Gamma}(k, \lambda)")

    @classmethod
    def example(cls) -> Self:
        return cls(x=np.random.default_rng(0).gamma(2.5, 1.6, 20), shape=2.5, prior_shape=3, prior_rate=4)

    def _totals(self) -> tuple[float, float]:
        return self.x.size * self.shape, float(self.x.sum())

    def solve(self) -> Posterior:
        """Return the posterior: ``rate | x ~ Gamma(a + n shape, b + sum(x))``."""
        a, b = update(self.prior_shape, self.prior_rate, *self._totals())
        return self._posterior(lambda: BetaPrime(self.shape, a, b), prior_shape=a, prior_rate=b)

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        with pm.Model() as model:
            x, shape, a, b = map(self._data, ("x", "shape", "prior_shape", "prior_rate"))
            rate = pm.Gamma("rate", alpha=a, beta=b)
            pm.Gamma("x", alpha=shape, beta=rate, observed=x, shape=x.shape)
        return model

    def likelihood(self, values: Values) -> Gamma:
        return Gamma(self.shape, values["rate"][:, None])
