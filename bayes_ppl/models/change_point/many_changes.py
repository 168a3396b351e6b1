"""Any number of changes in a Gaussian series."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Self

import numpy as np

from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Factor, Values
from bayes_ppl.distributions.continuous import Normal
from bayes_ppl.models.change_point.any_changes import AnyChanges
from bayes_ppl.models.change_point.segments import KnownNoise, Stats
from bayes_ppl.models.change_point.series import Levels

if TYPE_CHECKING:
    import pymc as pm


class ManyChanges(AnyChanges, Levels):
    """Any number of changes in the mean of a Gaussian series, and in its variance unless that is known.

    Left out, ``hazard`` expects as many changes as a quick scan finds obvious, and at least one; the rest
    of the prior follows the data as that of ``ChangePoint`` does. Past 20,000 points, or with ``keep``,
    improbable starts are pruned, and the posterior's ``dropped`` says how much.

    Examples
    --------
    >>> posterior = ManyChanges(x=[0, 1, 0, 1, 9, 8, 9, 8, 3, 4, 3, 4], noise_sd=0.6).solve()
    >>> posterior.best.tolist(), posterior.count.mode()
    ([4, 8], 2)
    """

    level = "mu"
    equations = (
        r"c_t \sim \mathrm{Bernoulli}(h), \quad s(t) = \text{the start of the segment that holds } t",
        r"\sigma^2 \text{ known, or } \sigma_s^2 \sim \mathrm{InverseGamma}(a, b)",
        r"\mu_s \sim \mathrm{Normal}(m, v), \text{ or } \mathrm{Normal}(m, v \sigma_s^2 a / b)",
        r"x_t \sim \mathrm{Normal}(\mu_{s(t)}, \sigma_{s(t)}^2)",
    )

    @classmethod
    def example(cls) -> Self:
        x = np.random.default_rng(4).normal(np.repeat([0.0, 3.0, 0.5], [3, 3, 2]), 1.1)
        return cls(x=x, noise_sd=1.1, prior_mean=1, prior_sd=2, hazard=0.2)

    def _factors(self, segments: Callable[[Array], Stats]) -> dict[str, Factor]:
        family = self.segments()
        if isinstance(family, KnownNoise):
            return super()._factors(segments)
        return {
            "variance": lambda change: family.variance(segments(change)),
            "mu": lambda change, variance: family.mean_given(segments(change), variance),
        }

    def _conditionals(self) -> dict[str, Callable[[Stats], Distribution]]:
        family = self.segments()
        return {"mu": family.level} | (
            {} if isinstance(family, KnownNoise) else {"variance": family.variance}
        )

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        with pm.Model() as model:
            in_force, size = self._pymc_in_force(), self.observed.size
            noise, spread = self._pymc_scales(shape=size)
            mu = pm.Normal("mu", mu=pm.Data("prior_mean", self.prior_mean), sigma=spread, shape=size)
            x, sigma = pm.Data("x_data", self.present), in_force(noise) if noise.ndim else noise
            pm.Normal("x", mu=in_force(mu), sigma=sigma, observed=x, shape=x.shape)
        return model

    def _next(self, values: Values, rng: np.random.Generator) -> Array:
        fresh = rng.random(len(values["change"])) < self.hazard
        if self.noise_sd is None:
            new = self.prior_scale / rng.gamma(self.prior_shape, size=len(fresh))
            noise = np.sqrt(np.where(fresh, new, self._along(values, "variance")[:, -1]))
            spread = self.prior_sd * noise * np.sqrt(self.prior_shape / self.prior_scale)
        else:
            noise, spread = self.noise_sd, self.prior_sd
        mean = np.where(
            fresh, rng.normal(self.prior_mean, spread, len(fresh)), self._along(values, "mu")[:, -1]
        )
        return rng.normal(mean, noise)

    def describe_prior(self) -> str:
        return f"{self._describe_changes()}; in each segment, {self._describe_levels()}{self._scaled_note()}"

    def likelihood(self, values: Values) -> Normal:
        return Normal(self._along(values, "mu"), self.noise_sd or np.sqrt(self._along(values, "variance")))
