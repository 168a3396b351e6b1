"""One change in the mean and the variance of a Gaussian series."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Self

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.fields import Defaulted, field
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Factor, Values
from bayes_ppl.core.table import prose
from bayes_ppl.distributions.continuous import Normal
from bayes_ppl.distributions.lifetimes import BetaPrime
from bayes_ppl.models.change_point.one_change import OneChange
from bayes_ppl.models.change_point.places import Given, Sides
from bayes_ppl.models.change_point.rivals.priors import Stated
from bayes_ppl.models.change_point.segments import Stats, UnknownNoise
from bayes_ppl.models.change_point.series import Measurements

if TYPE_CHECKING:
    import pymc as pm


class VarianceChangePoint(OneChange, Measurements):
    """One change in a Gaussian series, with its own unknown mean and variance on each side.

    Each variance is InverseGamma(prior_shape, prior_scale), and each mean is Normal(prior_mean,
    variance / prior_count). Left out, the prior follows the data as that of ``ChangePoint`` does.

    Examples
    --------
    >>> prior = {"prior_mean": 0, "prior_count": 1, "prior_shape": 1, "prior_scale": 1}
    >>> posterior = VarianceChangePoint(x=[0, 1, 0, 1, 0, 5, 6, 5, 6, 5], **prior).solve()
    >>> round(posterior.log_bayes_factor, 4)
    5.653
    """

    prior_count: Defaulted = field(
        "prior", "number", inputs.positive, "how many observations the prior mean is worth", default=None
    )

    shared, shifted, subtracts = False, "variance", False
    shift_name = "The ratio of variances (after over before)"
    equations = (
        r"k \sim \mathrm{Uniform}\{1, \dots, T - 1\}",
        r"\sigma_j^2 \sim \mathrm{InverseGamma}(a, b), \quad j = 1, 2",
        r"\mu_j \mid \sigma_j^2 \sim \mathrm{Normal}(m, \sigma_j^2 / \kappa)",
        r"x_t \sim \mathrm{Normal}(\mu_1, \sigma_1^2) \text{ for } t \le k",
        r"x_t \sim \mathrm{Normal}(\mu_2, \sigma_2^2) \text{ for } t > k",
    )

    def _settle(self) -> None:
        self._settle_mean()
        self._settle_variance()
        self._require_data("prior_count")
        self._scale(prior_count=self.prior_scale / self.prior_shape / max(self.prior_scale, self._reach**2))

    @classmethod
    def example(cls) -> Self:
        x = np.random.default_rng(2).normal(np.repeat([0.0, 1.0], [22, 18]), np.repeat([0.8, 2.5], [22, 18]))
        return cls(x=x, prior_mean=0.5, prior_count=0.4, prior_shape=3, prior_scale=4)

    def segments(self) -> UnknownNoise:
        return self._unknown_noise(UnknownNoise, self.prior_count)

    def _stated(self) -> Stated:
        return replace(super()._stated(), count=self._chosen("prior_count"))

    def _factors(self, sides: Sides) -> dict[str, Factor]:
        family = self.segments()
        return {
            "variance_before": lambda change_index: family.variance(sides(change_index)[0]),
            "variance_after": lambda change_index: family.variance(sides(change_index)[1]),
            "mu_before": lambda change_index, variance_before: family.mean_given(
                sides(change_index)[0], variance_before
            ),
            "mu_after": lambda change_index, variance_after: family.mean_given(
                sides(change_index)[1], variance_after
            ),
        }

    def _conditionals(self) -> dict[str, Given]:
        family = self.segments()

        def ratio(before: Stats, after: Stats) -> BetaPrime:
            old, new = family.variance(before), family.variance(after)
            return BetaPrime(old.alpha, new.alpha, new.scale / old.scale)

        return super()._conditionals() | {
            "variance_before": lambda before, after: family.variance(before),
            "variance_after": lambda before, after: family.variance(after),
            "shift": ratio,
        }

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        with pm.Model() as model:
            is_before = self._pymc_is_before()
            mean, count = pm.Data("prior_mean", self.prior_mean), pm.Data("prior_count", self.prior_count)
            shape, scale = pm.Data("prior_shape", self.prior_shape), pm.Data("prior_scale", self.prior_scale)
            sds = [
                pm.math.sqrt(pm.InverseGamma(name, alpha=shape, beta=scale))
                for name in ("variance_before", "variance_after")
            ]
            means = [
                pm.Normal(name, mu=mean, sigma=sd / pm.math.sqrt(count))
                for name, sd in zip(self.level_names, sds, strict=True)
            ]
            x = pm.Data("x_data", self.present)
            mu, sigma = pm.math.where(is_before, *means), pm.math.where(is_before, *sds)
            pm.Normal("x", mu=mu, sigma=sigma, observed=x, shape=x.shape)
        return model

    def _next(self, values: Values, rng: np.random.Generator) -> Array:
        return rng.normal(values["mu_after"], np.sqrt(values["variance_after"]))

    def describe_prior(self) -> str:
        return (
            f"change_index uniform; on each side, {self._describe_variance()} and mean ~ "
            f"Normal({prose(self.prior_mean)}, variance / {self.prior_count:.6g}){self._scaled_note()}"
        )

    def likelihood(self, values: Values) -> Normal:
        return Normal(self._along(values, "mu"), np.sqrt(self._along(values, "variance")))
