"""Which of several arms has the best rate of events."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.fields import Column
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values
from bayes_ppl.distributions.counts import NegativeBinomial
from bayes_ppl.distributions.discrete import Poisson
from bayes_ppl.models.ab.comparison import QuadratureComparison
from bayes_ppl.models.ab.families import GammaArms
from bayes_ppl.models.ab.pairs import Parameters, like
from bayes_ppl.models.conjugate.rates.gamma_poisson import GammaPoisson

if TYPE_CHECKING:
    import pymc as pm


class ABCounts(GammaArms):
    """Poisson counts in two or more arms, compared on their events per unit of exposure.

    Give one row for each user, or one for each arm with its total count and exposure. The posterior's
    ``predictive(exposure=1)`` is each arm's count over that new exposure.

    Examples
    --------
    >>> posterior = ABCounts(counts=[30, 45], exposure=[100, 110], arms=["old", "new"]).solve()
    >>> posterior.prob_best.round(4)
    array([0.0928, 0.9072])
    """

    counts: Column = like(GammaPoisson, "counts")
    exposure: Column = like(GammaPoisson, "exposure")

    pair = GammaPoisson
    outcome = "counts"
    metric = "event rate"
    equations = (
        r"\lambda_j \sim \mathrm{Gamma}(a, b)",
        r"k_i \mid \lambda \sim \mathrm{Poisson}(\lambda_{j(i)} t_i)",
    )

    @classmethod
    def example(cls) -> Self:
        counts, exposure = [3, 0, 4, 2, 7, 5, 9, 8], [2, 1, 2.5, 0.5, 3, 1.5, 4, 2]
        return cls(counts=counts, exposure=exposure, arms=list("AABABBAB"), prior_shape=3, prior_rate=1.5)

    def _compare(self, parameters: Parameters) -> QuadratureComparison:
        return QuadratureComparison(self._joint(parameters)["factors"]["rate"])

    def _predictive(self, parameters: Parameters) -> Callable[..., NegativeBinomial]:
        shape, rate = parameters["prior_shape"], parameters["prior_rate"]
        return lambda exposure=1.0: NegativeBinomial(shape, inputs.positive("exposure", exposure) / rate)

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        with pm.Model(coords={"arm": self.names}) as model:
            expected = self._pymc_prior() * self._data("exposure")
            pm.Poisson("counts", mu=expected, observed=self._data("counts"))
        return model

    def likelihood(self, values: Values) -> Poisson:
        return Poisson(values["rate"][:, self._codes] * self.exposure)

    def cautions(self) -> list[str]:
        return self._overdispersion(self.counts, self.exposure, "With many rows, use ab-normal instead.")

    def observed_metric(self) -> Array | None:
        return self.tally()["rate"] if self.prior_shape <= 1 else None

    @cached_property
    def _sizes(self) -> Array:
        return self._sums(self.exposure)

    @np.errstate(invalid="ignore")
    def tally(self) -> dict[str, Any]:
        events = self._sums(self.counts)
        return {"events": events, "exposure": self._sizes, "rate": events / self._sizes}
