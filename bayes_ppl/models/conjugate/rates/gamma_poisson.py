"""The rate of events, from counts over known exposures."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.answers import Answer
from bayes_ppl.core.fields import Column, field
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values
from bayes_ppl.core.model import Statistic
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.distributions.counts import NegativeBinomial
from bayes_ppl.distributions.discrete import Poisson
from bayes_ppl.models.conjugate.model import SEVERAL, count_residuals
from bayes_ppl.models.conjugate.rates.gamma_prior import GammaPrior, update

if TYPE_CHECKING:
    import pymc as pm


class GammaPoisson(GammaPrior):
    """Poisson counts with one rate for each unit of exposure, under a Gamma prior.

    The posterior's ``predictive(exposure=1)`` is the negative binomial count over that new exposure.

    Examples
    --------
    >>> GammaPoisson(counts=[3, 0, 4], exposure=[2, 1, 2.5], prior_shape=2, prior_rate=1).solve()["rate"]
    Gamma(alpha=9, rate=6.5)
    """

    counts: Column = field("data", "column", inputs.counts, "the counts of events")
    exposure: Column = field(
        "data", "column", inputs.non_negatives, "the exposure of each count", default=1.0
    )

    outcome = "counts"
    equations = (
        r"\lambda \sim \mathrm{Gamma}(a, b)",
        r"k_i \mid \lambda \sim \mathrm{Poisson}(\lambda t_i)",
    )
    _needs = "there is a count with an exposure above zero"

    def _settle(self) -> None:
        self._set(exposure=inputs.one_for_each("exposure", self.exposure, self.counts.size, "counts"))
        inputs.require("counts", self.counts, (self.exposure > 0) | (self.counts == 0), "be 0 at exposure 0")
        super()._settle()

    @classmethod
    def example(cls) -> Self:
        exposure = [2, 1, 2.5, 0.5, 3, 1.5, 4, 2]
        return cls(counts=[3, 0, 4, 2, 7, 2, 9, 3], exposure=exposure, prior_shape=3, prior_rate=1.5)

    def _totals(self) -> tuple[float, float]:
        return float(self.counts.sum()), float(self.exposure.sum())

    def solve(self) -> Posterior:
        """Return the posterior: ``rate | counts ~ Gamma(a + sum(counts), b + sum(exposure))``."""
        a, b = update(self.prior_shape, self.prior_rate, *self._totals())
        return self._posterior(
            lambda exposure=1.0: NegativeBinomial(a, inputs.positive("exposure", exposure) / b),
            prior_shape=a,
            prior_rate=b,
        )

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        with pm.Model() as model:
            counts, exposure, a, b = map(self._data, ("counts", "exposure", "prior_shape", "prior_rate"))
            rate = pm.Gamma("rate", alpha=a, beta=b)
            pm.Poisson("counts", mu=rate * exposure, observed=counts)
        return model

    def _predictives(self, posterior: Any) -> Iterator[Answer]:
        yield self._predicted("a new count", posterior.predictive(), exposure=[1])
        exposure = 2 * self.exposure.sum() or SEVERAL
        yield self._predicted(
            "the count over a long exposure", posterior.predictive(exposure), exposure=[exposure]
        )

    def likelihood(self, values: Values) -> Poisson:
        return Poisson(values["rate"][:, None] * self.exposure)

    def residuals(self, data: Array) -> Array:
        return count_residuals(data, self.exposure)

    def statistics(self) -> dict[str, Statistic]:
        statistics: dict[str, Statistic] = {"total": lambda data: data.sum(axis=1)}
        exposed = self.exposure > 0
        if exposed.sum() < 2:
            return statistics
        exposure = self.exposure[exposed]

        def dispersion(data: inputs.Array) -> inputs.Array:
            expected = np.maximum(data.sum(axis=1, keepdims=True), 1) * (exposure / exposure.sum())
            return np.mean(np.square(data[:, exposed] - expected) / expected, axis=1)

        return statistics | {
            "dispersion": dispersion,
            "zeros": lambda data: np.sum(data == 0, axis=1),
            "highest rate": lambda data: np.max(data[:, exposed] / exposure, axis=1),
        }
