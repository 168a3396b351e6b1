"""One change, or any number, in the rate of successes out of trials."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np

from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values
from bayes_ppl.models.change_point.counts import Proportions
from bayes_ppl.models.change_point.rates import ManyRateChanges, OneRateChange

if TYPE_CHECKING:
    import pymc as pm


class BinomialChangePoint(OneRateChange, Proportions):
    """One change in the rate of successes out of trials; each rate is Beta(alpha, beta).

    Without ``trials``, each row is one trial. Left out, the prior is centred on the pooled rate, and is worth
    one of the rarer outcome. ``predictive(trials=n)`` is for the next row's successes.

    Examples
    --------
    >>> successes, trials = [9, 22, 11, 10, 31, 14, 29], [90, 200, 120, 95, 100, 50, 100]
    >>> BinomialChangePoint(successes=successes, trials=trials).solve().labels()
    ('point 4', 'point 5')
    """

    many = "BinomialManyChanges"
    shift_name = "The shift in the rate (after minus before)"
    equations = (
        r"k \sim \mathrm{Uniform}\{1, \dots, T - 1\}",
        r"\theta_1, \theta_2 \sim \mathrm{Beta}(\alpha, \beta)",
        r"y_t \sim \mathrm{Binomial}(n_t, \theta_1) \text{ for } t \le k",
        r"y_t \sim \mathrm{Binomial}(n_t, \theta_2) \text{ for } t > k",
    )

    @classmethod
    def example(cls) -> Self:
        rng = np.random.default_rng(5)
        trials = rng.integers(10, 40, 11)
        return cls(
            successes=rng.binomial(trials, np.repeat([0.2, 0.35], [6, 5])), trials=trials, alpha=2, beta=5
        )

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        with pm.Model() as model:
            is_before = self._pymc_is_before()
            alpha, beta = pm.Data("alpha", self.alpha), pm.Data("beta", self.beta)
            before, after = (pm.Beta(name, alpha=alpha, beta=beta) for name in self.level_names)
            self._pymc_successes(pm.math.where(is_before, before, after))
        return model

    def _next(self, values: Values, rng: np.random.Generator) -> Array:
        return rng.binomial(1, values["rate_after"])


class BinomialManyChanges(ManyRateChanges, Proportions):
    """Any number of changes in the rate of successes out of trials; each rate is Beta(alpha, beta).

    Defaults and pruning are those of ``BinomialChangePoint`` and ``ManyChanges``.

    Examples
    --------
    >>> successes = [5, 7, 4, 6, 30, 27, 33, 29, 12, 10, 11, 9]
    >>> BinomialManyChanges(successes=successes, trials=60).solve().best.tolist()
    [4, 8]
    """

    equations = (
        r"c_t \sim \mathrm{Bernoulli}(h), \quad s(t) = \text{the start of the segment that holds } t",
        r"\theta_s \sim \mathrm{Beta}(\alpha, \beta)",
        r"y_t \sim \mathrm{Binomial}(n_t, \theta_{s(t)})",
    )

    @classmethod
    def example(cls) -> Self:
        successes, trials = [1, 3, 1, 9, 6, 11, 3, 4], [10, 18, 12, 15, 11, 16, 14, 13]
        return cls(successes=successes, trials=trials, alpha=2, beta=3, hazard=0.2)

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        with pm.Model() as model:
            in_force = self._pymc_in_force()
            alpha, beta = pm.Data("alpha", self.alpha), pm.Data("beta", self.beta)
            self._pymc_successes(in_force(pm.Beta("rate", alpha=alpha, beta=beta, shape=self.observed.size)))
        return model

    def _next(self, values: Values, rng: np.random.Generator) -> Array:
        return rng.binomial(1, self._ahead(values, "rate", partial(rng.beta, self.alpha, self.beta), rng))
