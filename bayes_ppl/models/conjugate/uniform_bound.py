"""The upper bound of uniform data that start at zero."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Self

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.fields import Column, Defaulted, field
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.model import Counterpart
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.core.table import prose
from bayes_ppl.distributions.lifetimes import Uniform, UniformBelowPareto
from bayes_ppl.distributions.logarithmic import Pareto
from bayes_ppl.models.conjugate.model import WEAK, Conjugate
from bayes_ppl.numerics.special import log_ratio

if TYPE_CHECKING:
    import pymc as pm


def update(shape: float, minimum: float, x: Array) -> tuple[float, float]:
    """Return the posterior's parameters: ``bound | x ~ Pareto(shape + n, max(minimum, max(x)))``."""
    return shape + x.size, float(x.max(initial=minimum))


class UniformBound(Conjugate):
    """Data that are uniform between 0 and ``bound``, under a Pareto prior.

    Left out, ``prior_minimum`` is a hundredth of the largest observation, and so leaves the posterior alone.

    Examples
    --------
    >>> UniformBound(x=[3, 7, 5], prior_shape=2, prior_minimum=4).solve()["bound"]
    Pareto(alpha=5, minimum=7)
    """

    x: Column = field("data", "column", inputs.non_negatives, "the observations, from zero up")
    prior_shape: float = field("prior", "number", inputs.positive, "the Pareto prior's shape", default=0.5)
    prior_minimum: Defaulted = field(
        "prior", "number", inputs.positive, "the least that the bound can be", default=None
    )

    outcome = "x"
    equations = (r"\theta \sim \mathrm{Pareto}(a, m)", r"x_i \mid \theta \sim \mathrm{Uniform}(0, \theta)")

    def _settle(self) -> None:
        if self.prior_minimum is None:
            self._scale_positive("prior_minimum", WEAK * self.x.max(initial=0), "x has a value above zero")

    @classmethod
    def example(cls) -> Self:
        return cls(x=np.random.default_rng(0).uniform(0, 6, 12), prior_shape=3, prior_minimum=4)

    def solve(self) -> Posterior:
        """Return the posterior, whose ``predictive()`` is the distribution of one new observation."""
        n, a = self.x.size, self.prior_shape
        shape, least = update(a, self.prior_minimum, self.x)
        rise = float(log_ratio(least, self.prior_minimum))
        log_evidence = -math.log1p(n / a) - a * rise - n * math.log(least)
        return self._posterior(
            lambda: UniformBelowPareto(shape, least), log_evidence, prior_shape=shape, prior_minimum=least
        )

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        with pm.Model() as model:
            bound = pm.Pareto("bound", alpha=self._data("prior_shape"), m=self._data("prior_minimum"))
            x = self._data("x")
            pm.Uniform("x", lower=0, upper=bound, observed=x, shape=x.shape)
        return model

    def counterpart(self) -> Counterpart:
        """Sample the excess over the least possible bound; NUTS would diverge at the cliff there."""
        import pymc as pm

        with pm.Model() as model:
            x, shape, minimum = map(self._data, ("x", "prior_shape", "prior_minimum"))
            cliff = pm.math.concatenate([x, minimum[None]]).max()
            bound = pm.Deterministic("bound", cliff * (1 + pm.HalfFlat("excess")))
            pm.Potential("bound_prior", pm.logp(pm.Pareto.dist(alpha=shape, m=minimum), bound))
            pm.Uniform("x", lower=0, upper=bound, observed=x, shape=x.shape)
        return Counterpart(model, target_accept=0.9)

    def prior_distribution(self) -> Joint:
        return Joint({"bound": Pareto(self.prior_shape, self.prior_minimum)})

    def describe_prior(self) -> str:
        minimum = prose(self.prior_minimum)
        return f"bound ~ Pareto({self.prior_shape:.6g}, minimum {minimum}){self._scaled_note()}"

    def likelihood(self, values: Values) -> Uniform:
        return Uniform(values["bound"][:, None])

    def maximum_likelihood(self) -> dict[str, float]:
        return {"bound": float(self.x.max())} if self.x.any() else {}
