"""One change, or any number, in the rate of a series of counts."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np

from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values
from bayes_ppl.models.change_point.counts import Events
from bayes_ppl.models.change_point.rates import ManyRateChanges, OneRateChange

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
            self._pymc_counts(pm.math.where(is_before, before, after))
        return model

    def _next(self, values: Values, rng: np.random.Generator) -> Array:
        return rng.poisson(values["rate_after"])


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
            in_force = self._pymc_in_force()
            alpha, beta = pm.Data("prior_shape", self.prior_shape), pm.Data("prior_rate", self.prior_rate)
            self._pymc_counts(in_force(pm.Gamma("rate", alpha=alpha, beta=beta, shape=self.observed.size)))
        return model

    def _next(self, values: Values, rng: np.random.Generator) -> Array:
        new = partial(rng.gamma, self.prior_shape, 1 / self.prior_rate)
        return rng.poisson(self._ahead(values, "rate", new, rng))
