"""One change in the rate of a series of counts."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

import numpy as np

from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values
from bayes_ppl.models.change_point.counts import Events
from bayes_ppl.models.change_point.rates import OneRateChange

if TYPE_CHECKING:
    import pymc as pm


class PoissonChangePoint(OneRateChange, Events):
    """One change in the rate of Poisson counts; each rate is Gamma(prior_shape, prior_rate).

    A rate is for one unit of ``exposure``, or else for one row, and so is ``predictive()`` unless it is given
    an ``exposure``. Left out, ``prior_rate`` puts the prior mean of a count at about (total + 1) / (rows +
    1).

    Examples
    --------
    >>> PoissonChangePoint(counts=[4, 5, 4, 6, 1, 0, 1, 0]).solve()["change_index"].mode()
    4
    """

    subtracts, many = False, "PoissonManyChanges"
    shift_name = "The ratio of rates (after over before)"
    equations = (
        r"k \sim \mathrm{Uniform}\{1, \dots, T - 1\}",
        r"\lambda_1, \lambda_2 \sim \mathrm{Gamma}(a, \text{rate } b)",
        r"y_t \sim \mathrm{Poisson}(e_t \lambda_1) \text{ for } t \le k",
        r"y_t \sim \mathrm{Poisson}(e_t \lambda_2) \text{ for } t > k",
    )

    @classmethod
    def example(cls) -> Self:
        counts = np.random.default_rng(3).poisson(np.repeat([4.0, 1.5], [18, 22]))
        return cls(counts=counts, prior_shape=2, prior_rate=0.7)

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        with pm.Model() as model:
            is_before = self._pymc_is_before()
            shape, rate = pm.Data("prior_shape", self.prior_shape), pm.Data("prior_rate", self.prior_rate)
            before, after = (pm.Gamma(name, alpha=shape, beta=rate) for name in self.level_names)
            counts = pm.Data("counts_data", self.present).astype("int64")
            expected = pm.math.where(is_before, before, after) * self._pymc_sizes()
            pm.Poisson("counts", mu=expected, observed=counts, shape=counts.shape)
        return model

    def _next(self, values: Values, rng: np.random.Generator) -> Array:
        return rng.poisson(values["rate_after"])
