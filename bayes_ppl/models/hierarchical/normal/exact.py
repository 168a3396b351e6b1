"""The exact posterior of the Normal hierarchy."""

from __future__ import annotations

from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Factor
from bayes_ppl.distributions.continuous import Normal
from bayes_ppl.models.hierarchical.model import Hierarchy
from bayes_ppl.models.hierarchical.normal import empirical
from bayes_ppl.models.hierarchical.normal.distributions import NormalMixture
from bayes_ppl.models.hierarchical.normal.noise import SpreadAndNoise
from bayes_ppl.models.hierarchical.normal.spread import Spread
from bayes_ppl.models.hierarchical.pooling import PointFit, PooledPosterior
from bayes_ppl.numerics.arrays import slices

#: With fewer studies than this, a test of the funnel plot says little (Sterne et al., 2011).
_FEWEST_FOR_FUNNEL = 10
#: The first finding names an asymmetry that chance would give less often than this.
_FUNNEL_LEVEL = 0.01


class EffectsPosterior(PooledPosterior):
    """The spread, then a Normal mu given it, then independent Normal effects given both."""

    quantity = "effect"
    population: ClassVar[tuple[str, ...]] = ("mu", "spread")
    precision_field = "errors"
    why_shrunk = "it has the largest standard error"

    def __init__(self, model: Hierarchy, estimates: Array, errors: Array, spread: Spread) -> None:
        """Take the ``spread`` of the groups with data. Any other has a NaN estimate and an infinite error."""
        self._seen = ~np.isnan(estimates)
        self._estimates, self._errors = np.where(self._seen, estimates, spread.origin), errors
        self._spread, self.error = spread, spread.error
        self._spreads, self._noises, self._weights = spread.components()
        self._loc, self._sd = spread.mu_given(self._spreads, self._noises)
        super().__init__(
            model,
            {"spread": spread.marginal(), **self._factors()},
            marginals={"mu": self._mixture(self._loc, self._sd), "theta": self._theta},
            log_evidence=spread.log_total if spread.prior.spread.proper else None,
        )

    def _factors(self) -> dict[str, Factor]:
        """Return the factors that follow the spread."""
        return {"mu": self._mu_at, "theta": self._theta_at}

    def _mu_at(self, spread: Array) -> Normal:
        return self._mu_given(spread, 1.0)

    def _theta_at(self, mu: Array, spread: Array) -> Normal:
        return self._theta_given(mu, spread, 1.0)

    def _mixture(self, loc: Array, sd: Array, variance: float | None = None) -> NormalMixture:
        return NormalMixture(self._weights, self._spread.origin, loc, sd, variance)

    def _mu_given(self, spread: Array, noise_sd: Any) -> Normal:
        loc, sd = self._spread.mu_given(spread, noise_sd)
        return Normal(self._spread.origin + loc, sd)

    @np.errstate(divide="ignore", over="ignore")
    def _theta_given(self, mu: Array, spread: Array, noise_sd: Any) -> Normal:
        ratio = (spread / noise_sd)[:, None] / self._errors
        pull, gap = 1 / (1 + ratio**2), self._estimates - mu[:, None]
        loc = np.where(pull < 0.5, self._estimates - pull * gap, mu[:, None] + gap / (1 + ratio**-2))
        return Normal(loc, spread[:, None] / np.hypot(1, ratio))

    def _odds(self, groups: Any) -> Array:
        """Return the odds on each group's own estimate against mu, with a column for each component."""
        return np.square(np.minimum(self._spreads / self._noises / self._errors[groups, None], 1e150))

    def _components(self, groups: Any) -> tuple[Array, Array, Array]:
        """Return an origin for each of ``groups``, and at each spread the mean less that, and the sd."""
        estimates, origin = self._estimates[groups, None], self._spread.origin
        odds = self._odds(groups)
        pull, own = 1 / (1 + odds), odds / (1 + odds)
        gap = (estimates - origin) - self._loc
        precise = self._errors[groups, None] * self._spread.noise < self._spread.typical
        loc = np.where(precise, -pull * gap, self._loc + own * gap)
        sd = np.sqrt(pull * (self._spreads**2 + pull * self._sd**2))
        return np.where(precise, estimates, origin)[..., 0], loc, sd

    def _theta(self) -> NormalMixture:
        origin, (loc, sd) = np.empty(len(self.groups)), np.empty((2, len(self.groups), len(self._weights)))
        for part in slices(len(loc), 1, 1000):
            origin[part], loc[part], sd[part] = self._components(part)
        return NormalMixture(self._weights, origin, loc, sd)

    @cached_property
    def shrinkage(self) -> Array:
        """For each group, the posterior mean of error^2 / (error^2 + spread^2): the weight on mu."""
        return np.vecdot(1 / (1 + self._odds(slice(None))), self._weights)

    def _new(self, error: float) -> NormalMixture:
        (mean, variance), added = self._spread.moments, np.square(error * self._noises)
        sd = np.sqrt(self._sd**2 + self._spreads**2 + added)
        return self._mixture(
            self._loc, sd, self["mu"].var() + variance + mean**2 + np.sum(added * self._weights)
        )

    def new_group(self) -> NormalMixture:
        return self._new(0.0)

    def predictive(self, error: float | None = None, group: Any = None) -> NormalMixture:
        """Return the distribution of a further estimate, from a new group or from the one named.

        ``error`` is its standard error: by default the named group's own, or else the median one.
        """
        index = None if group is None else self._index(group)
        own = index is not None and self._seen[index]
        usual = self._errors[index] if own else np.median(self._errors[self._seen])
        return self._further(inputs.positive("error", usual if error is None else error), index)

    def _further(self, error: float, index: int | None) -> NormalMixture:
        if index is None:
            return self._new(error)
        origin, loc, sd = self._components(index)
        return NormalMixture(self._weights, origin, loc, np.hypot(sd, error * self._noises))

    @cached_property
    def point_fits(self) -> dict[str, PointFit]:
        return empirical.point_fits(self.raw, self._errors * self._spread.noise)

    def findings(self) -> list[str]:
        return [
            f"The population's mean effect has {self._interval(self['mu'])}.{self._small_study_effects()}",
            f"The sd between groups has {self._interval(self['spread'])}.",
            *self._who_shrinks(),
            *self._lone_group(),
            f"The effect in a new group has {self._interval(self.new_group())}.",
        ]

    def _smallness(self) -> Array:
        """Return a measure of each study that grows as its standard error does."""
        return self._errors

    def _small_study_effects(self) -> str:
        """Return what must follow the mean if estimates go with the studies' sizes, against the model."""
        estimates, errors, x = (each[self._seen] for each in (self.raw, self._errors, self._smallness()))
        if len(x) < _FEWEST_FOR_FUNNEL or np.ptp(x) < 1e-6 * x.max():
            return ""
        t, p = empirical.funnel_asymmetry(estimates, errors, x)
        if not p < _FUNNEL_LEVEL:
            return ""
        best = np.argmin(self._errors)
        return (
            f" But that may be far off, as smaller studies have {'higher' if t > 0 else 'lower'} estimates "
            f"than larger ones (funnel-plot asymmetry, p = {p:.1g}). Publication bias does that, and the "
            f"model does not allow for it. Alone, the most precise study, {self.groups[best]}, has "
            f"{self._in_words(Normal(self.raw[best], self._errors[best]))}."
        )

    def _in_words(self, effect: Distribution) -> str:
        return self._interval(effect)

    def _lone_group(self) -> list[str]:
        data = self._spread.data
        if (
            len(data.y) < 2
            or "spread_scale" not in self.model.scaled_from_data
            or empirical.company(data) > 0.5
        ):
            return []
        return [
            f"Group {self.groups[np.argmin(self._errors)]} holds nearly all the information, so the prior "
            "decides how much groups differ, and with that the interval of mu: give spread_scale."
        ]


class MeansPosterior(EffectsPosterior):
    """The same, with the noise's sd after the spread. A group's error is that of its mean, in those sds."""

    population = ("mu", "spread", "noise_sd")
    quantity = "group mean"
    precision_field = "rows"
    why_shrunk = "it has the fewest rows"
    _spread: SpreadAndNoise

    def __init__(self, model: Hierarchy, means: Array, sizes: Array, spread: SpreadAndNoise) -> None:
        self._sizes = sizes
        super().__init__(model, means, sizes**-0.5, spread)
        self._marginals["noise_sd"] = spread.noise_marginal

    def _factors(self) -> dict[str, Factor]:
        return {"noise_sd": self._spread.noise_given, "mu": self._mu_given, "theta": self._theta_given}

    @property
    def _precision(self) -> Array:
        return self._sizes

    def predictive(self, rows: int = 1, group: Any = None) -> NormalMixture:  # type: ignore[override]
        """Return the distribution of the mean of further ``rows``, from a new group or from the one named."""
        return self._further(
            inputs.count("rows", rows, least=1) ** -0.5, None if group is None else self._index(group)
        )

    def remarks(self) -> list[str]:
        return [
            *super().remarks(),
            f"Empirical Bayes takes the noise's sd as that within groups, {self._spread.noise:.4g}.",
        ]

    def findings(self) -> list[str]:
        return [
            f"The population's mean has {self._interval(self['mu'])}.",
            f"The sd between groups has {self._interval(self['spread'])}.",
            f"The sd within a group has {self._interval(self['noise_sd'])}.",
            *self._who_shrinks(),
            f"The mean of a new group has {self._interval(self.new_group())}.",
        ]
