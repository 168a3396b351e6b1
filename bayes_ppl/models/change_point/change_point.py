"""One change in the mean of a Gaussian series."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Factor, Values
from bayes_ppl.distributions.continuous import Normal, StudentT
from bayes_ppl.models.change_point.one_change import OneChange
from bayes_ppl.models.change_point.places import Given, Sides
from bayes_ppl.models.change_point.segments import KnownNoise, SharedNoise, Stats
from bayes_ppl.models.change_point.series import Levels

if TYPE_CHECKING:
    import pymc as pm


class ChangePoint(OneChange, Levels):
    """One change in the mean of a Gaussian series, whose noise is known or inferred.

    ``change_index`` is the number of points before the change. Without ``noise_sd``, both sides share one
    unknown ``variance``, and the prior of each mean is a Student t of scale ``prior_sd``. Left out,
    ``prior_mean`` is the mean of the data, ``prior_sd`` reaches from there to the furthest point, and
    ``prior_scale`` follows the differences between neighbours.

    Examples
    --------
    >>> posterior = ChangePoint(x=[0, 1, 0, 1, 0, 5, 6, 5, 6, 5], time=range(2000, 2010)).solve()
    >>> posterior["change_index"].mode(), posterior.labels()
    (5, ('2004', '2005'))
    """

    inferred = SharedNoise
    shift_name = "The shift in the mean (after minus before)"
    equations = (
        r"k \sim \mathrm{Uniform}\{1, \dots, T - 1\}",
        r"\sigma^2 \text{ known, or } \sigma^2 \sim \mathrm{InverseGamma}(a, b)",
        r"\mu_1, \mu_2 \sim \mathrm{Normal}(m, s^2), \text{ or } \mathrm{Normal}(m, s^2 \sigma^2 a / b)",
        r"x_t \sim \mathrm{Normal}(\mu_1, \sigma^2) \text{ for } t \le k",
        r"x_t \sim \mathrm{Normal}(\mu_2, \sigma^2) \text{ for } t > k",
    )

    @classmethod
    def example(cls) -> Self:
        x = np.random.default_rng(1).normal(np.repeat([0.0, 1.8], [24, 16]), 1.2)
        return cls(x=x, noise_sd=1.2, prior_mean=0.5, prior_sd=2)

    def _factors(self, sides: Sides) -> dict[str, Factor]:
        family = self.segments()
        if isinstance(family, KnownNoise):
            return super()._factors(sides)
        return {
            "variance": lambda change_index: family.variance(*sides(change_index)),
            "mu_before": lambda change_index, variance: family.mean_given(sides(change_index)[0], variance),
            "mu_after": lambda change_index, variance: family.mean_given(sides(change_index)[1], variance),
        }

    def _conditionals(self) -> dict[str, Given]:
        family = self.segments()

        def difference(variance: Any, before: Stats, after: Stats) -> tuple[Array, Array]:
            old, new = family.mean_given(before, variance), family.mean_given(after, variance)
            return new.loc - old.loc, np.hypot(old.sd, new.sd)

        if isinstance(family, KnownNoise):
            return super()._conditionals() | {
                "shift": lambda *sides: Normal(*difference(family.variance, *sides))
            }

        def shift(before: Stats, after: Stats) -> StudentT:
            variance = family.variance(before, after)
            return StudentT(2 * variance.alpha, *difference(variance.scale / variance.alpha, before, after))

        return {
            "variance": family.variance,
            "mu_before": family.level,
            "mu_after": lambda before, after: family.level(after, before),
            "shift": shift,
            "next": lambda before, after: family.predictive(after, before),
        }

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        with pm.Model() as model:
            is_before = self._pymc_is_before()
            mean, (noise, spread) = pm.Data("prior_mean", self.prior_mean), self._pymc_scales()
            before, after = (pm.Normal(name, mu=mean, sigma=spread) for name in self.level_names)
            x = pm.Data("x_data", self.present)
            pm.Normal("x", mu=pm.math.where(is_before, before, after), sigma=noise, observed=x, shape=x.shape)
        return model

    def _next(self, values: Values, rng: np.random.Generator) -> Array:
        return rng.normal(values["mu_after"], self.noise_sd or np.sqrt(values["variance"]))

    def describe_prior(self) -> str:
        return f"change_index uniform; {self._describe_levels()}{self._scaled_note()}"

    def likelihood(self, values: Values) -> Normal:
        return Normal(self._along(values, "mu"), self.noise_sd or np.sqrt(values["variance"])[:, None])
