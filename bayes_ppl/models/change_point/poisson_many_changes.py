"""Any number of changes in the rate of a series of counts."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

import numpy as np

from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values
from bayes_ppl.models.change_point.counts import Events
from bayes_ppl.models.change_point.rates import ManyRateChanges

if TYPE_CHECKING:
    import pymc as pm


class PoissonManyChanges(ManyRateChanges, Events):
    """Any number of changes in the rate of Poisson counts; each rate is Gamma(prior_shape, prior_rate).

    Defaults and pruning are those of ``PoissonChangePoint`` and ``ManyChanges``.

    Examples
    --------
    >>> PoissonManyChanges(counts=[1, 0, 2, 1, 14, 11, 12, 15, 3, 2, 4, 2]).solve().best.tolist()
    [4, 8]
    """

    equations = (
        r"c_t \sim \mathrm{Bernoulli}(h), \quad s(t) = \text{the start of the segment that holds } t",
        r"\lambda_s \sim \mathrm{Gamma}(a, \text{rate } b)",
        r"y_t \sim \mathrm{Poisson}(e_t \lambda_{s(t)})",
    )

    @classmethod
    def example(cls) -> Self:
        return cls(counts=[1, 2, 0, 7, 5, 8, 2, 3], prior_shape=2, prior_rate=0.6, hazard=0.2)

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        with pm.Model() as model:
            in_force = self._pymc_in_force(self.hazard)
            alpha, beta = pm.Data("prior_shape", self.prior_shape), pm.Data("prior_rate", self.prior_rate)
            rate = pm.Gamma("rate", alpha=alpha, beta=beta, shape=self.observed.size)
            counts = pm.Data("counts_data", self.present).astype("int64")
            pm.Poisson("counts", mu=in_force(rate) * self._pymc_sizes(), observed=counts, shape=counts.shape)
        return model

    def _next(self, values: Values, rng: np.random.Generator) -> Array:
        last, fresh = self._last_start(values, rng)
        new = rng.gamma(self.prior_shape, 1 / self.prior_rate, len(fresh))
        return rng.poisson(np.where(fresh, new, values["rate"][last]))
