"""The scale of Inverse-Gamma data whose shape is known."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.fields import Column, field
from bayes_ppl.core.joint import Values
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.distributions.continuous import InverseGamma
from bayes_ppl.distributions.lifetimes import BetaPrime
from bayes_ppl.models.conjugate.rates.gamma_prior import GammaPrior, update

if TYPE_CHECKING:
    import pymc as pm


class InverseGammaScale(GammaPrior):
    """Inverse-Gamma data of known ``shape``, with a Gamma prior on their scale.

    The posterior's ``predictive()`` is the scaled Beta-prime distribution of one new observation.

    Examples
    --------
    >>> InverseGammaScale(x=[2, 4, 0.5], shape=3, prior_shape=1, prior_rate=2).solve()["scale"]
    Gamma(alpha=10, rate=4.75)
    """

    x: Column = field("data", "column", inputs.positives, "the observations, all above zero")
    shape: float = field("setting", "number", inputs.positive, "the known shape of the observations")

    outcome = "x"
    variable = "scale"
    equations = (r"s \sim \mathrm{Gamma}(a, b)", r"x_i \mid s \sim \mathrm{InverseGamma}(k, s)")

    def _settle(self) -> None:
        inputs.require("x", self.x, self.x * inputs.LARGEST_NUMBER >= 1, "be at least 1e-100")
        super()._settle()

    @classmethod
    def example(cls) -> Self:
        return cls(x=6 / np.random.default_rng(0).gamma(4.5, 1, 20), shape=4.5, prior_shape=3, prior_rate=0.4)

    def _totals(self) -> tuple[float, float]:
        return self.x.size * self.shape, float(np.sum(1 / self.x))

    def solve(self) -> Posterior:
        """Return the posterior: ``scale | x ~ Gamma(a + n shape, b + sum(1 / x))``."""
        a, b = update(self.prior_shape, self.prior_rate, *self._totals())
        return self._posterior(lambda: BetaPrime(a, self.shape, 1 / b), prior_shape=a, prior_rate=b)

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        with pm.Model() as model:
            x, shape, a, b = map(self._data, ("x", "shape", "prior_shape", "prior_rate"))
            scale = pm.Gamma("scale", alpha=a, beta=b)
            pm.InverseGamma("x", alpha=shape, beta=scale, observed=x, shape=x.shape)
        return model

    def likelihood(self, values: Values) -> InverseGamma:
        return InverseGamma(self.shape, values["scale"][:, None])
