"""The tail exponent of Pareto data above a known minimum."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.fields import Column, field
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values
from bayes_ppl.core.model import Statistic
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.distributions.logarithmic import LogLomax, Pareto
from bayes_ppl.models.conjugate.rates.gamma_prior import GammaPrior, update
from bayes_ppl.numerics.special import log_ratio

if TYPE_CHECKING:
    import pymc as pm


class ParetoShape(GammaPrior):
    """Pareto data from a known ``minimum`` up, with a Gamma prior on their shape: the tail exponent.

    The posterior's ``predictive()`` is the distribution of one new observation; its mean is infinite.

    Examples
    --------
    >>> ParetoShape(x=[2, 4, 8], minimum=2, prior_shape=1, prior_rate=1).solve()["shape"]
    Gamma(alpha=4, rate=3.07944154168)
    """

    x: Column = field("data", "column", inputs.numbers, "the observations")
    minimum: float = field("setting", "number", inputs.positive, "the known least possible value")

    outcome = "x"
    variable = "shape"
    equations = (r"\alpha \sim \mathrm{Gamma}(a, b)", r"x_i \mid \alpha \sim \mathrm{Pareto}(\alpha, m)")
    _needs = "x has a value above minimum"

    def _settle(self) -> None:
        inputs.require("x", self.x, self.x >= self.minimum, f"be at least minimum={self.minimum:.15g}")
        super()._settle()

    @classmethod
    def example(cls) -> Self:
        x = 1.5 * (1 + np.random.default_rng(0).pareto(3, 30))
        return cls(x=x, minimum=1.5, prior_shape=6, prior_rate=2.5)

    def _totals(self) -> tuple[float, float]:
        return self.x.size, float(log_ratio(self.x, self.minimum).sum())

    def solve(self) -> Posterior:
        """Return the posterior: ``shape | x ~ Gamma(a + n, b + sum(log(x / minimum)))``."""
        a, b = update(self.prior_shape, self.prior_rate, *self._totals())
        return self._posterior(lambda: LogLomax(a, b, self.minimum), prior_shape=a, prior_rate=b)

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        with pm.Model() as model:
            x, minimum, a, b = map(self._data, ("x", "minimum", "prior_shape", "prior_rate"))
            shape = pm.Gamma("shape", alpha=a, beta=b)
            pm.Pareto("x", alpha=shape, m=minimum, observed=x, shape=x.shape)
        return model

    def likelihood(self, values: Values) -> Pareto:
        return Pareto(values["shape"][:, None], self.minimum)

    def residuals(self, data: Array) -> Array:
        return log_ratio(data, self.minimum)

    def statistics(self) -> dict[str, Statistic]:
        def of_logs(statistic: Statistic) -> Statistic:
            return lambda data: statistic(log_ratio(data, self.minimum))

        return {f"{name} of logs": of_logs(statistic) for name, statistic in super().statistics().items()}
