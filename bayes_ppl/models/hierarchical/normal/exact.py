"""The exact posterior of the Normal hierarchy."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.model import Model
from bayes_ppl.distributions.continuous import Normal
from bayes_ppl.models.hierarchical.normal import empirical
from bayes_ppl.models.hierarchical.normal.distributions import NormalMixture, Prior
from bayes_ppl.models.hierarchical.normal.spread import Spread
from bayes_ppl.models.hierarchical.pooling import PointFit, PooledPosterior


class EffectsPosterior(PooledPosterior):
    """The spread, then a Normal mu given it, then independent Normal effects given both."""

    quantity = "effect, in the units of the estimates"
    precision_field = "errors"
    why_shrunk = "it has the largest standard error"

    def __init__(
        self, model: Model, estimates: Array, errors: Array, groups: tuple[str, ...], prior: Prior
    ) -> None:
        self._estimates, self._errors = estimates, errors
        self._spread = Spread(estimates, errors, prior)
        self._data, self.error = self._spread.data, self._spread.error
        self._spreads, self._weights = self._spread.components()
        self._loc, self._sd = self._spread.mu_given(self._spreads)
        super().__init__(
            model,
            {"spread": self._spread.marginal(), "mu": self._mu_given, "theta": self._theta_given},
            marginals={"mu": self._mixture(self._loc, self._sd), "theta": self._theta},
            log_evidence=self._spread.log_total,
            dims={"theta": ("group",)},
            coords={"group": groups},
        )

    @property
    def names(self) -> tuple[str, ...]:
        return "mu", "spread", "theta"

    def _mixture(self, loc: Array, sd: Array, variance: float | None = None) -> NormalMixture:
        return NormalMixture(self._weights, self._spread.origin, loc, sd, variance)

    def _mu_given(self, spread: Array) -> Normal:
        loc, sd = self._spread.mu_given(spread)
        return Normal(self._spread.origin + loc, sd)

    def _theta_given(self, mu: Array, spread: Array) -> Normal:
        total = np.hypot(self._errors, spread[:, None])
        pull, own = (self._errors / total) ** 2, spread[:, None] / total
        gap = self._estimates - mu[:, None]
        loc = np.where(pull < 0.5, self._estimates - pull * gap, mu[:, None] + own**2 * gap)
        return Normal(loc, self._errors * own)

    def _pull(self, groups: Any = slice(None)) -> Array:
        """Return the weight on the population of each of ``groups``, with a column for each spread."""
        variances = self._data.variances[groups, None]
        return variances / (variances + self._spreads**2)

    def _components(self, groups: Any) -> tuple[Array, Array, Array]:
        """Return an origin for each of ``groups``, and at each spread the mean less that, and the sd."""
        estimates, origin = self._estimates[groups, None], self._spread.origin
        pull, own = self._pull(groups), 1 / (1 + self._data.variances[groups, None] / self._spreads**2)
        gap, precise = (estimates - origin) - self._loc, self._errors[groups, None] < self._spread.typical
        loc = np.where(precise, -pull * gap, self._loc + own * gap)
        sd = np.sqrt(pull * (self._spreads**2 + pull * self._sd**2))
        return np.where(precise, estimates, origin)[..., 0], loc, sd

    def _theta(self) -> NormalMixture:
        origin, (loc, sd) = np.empty(len(self.groups)), np.empty((2, len(self.groups), len(self._weights)))
        for first in range(0, len(loc), 1000):
            part = slice(first, first + 1000)
            origin[part], loc[part], sd[part] = self._components(part)
        return NormalMixture(self._weights, origin, loc, sd)

    @cached_property
    def shrinkage(self) -> Array:
        """For each group, the posterior mean of error^2 / (error^2 + spread^2): the weight on mu."""
        return np.vecdot(self._pull(), self._weights)

    def _new(self, error: float) -> NormalMixture:
        mean, variance = self._spread.moments
        sd = np.sqrt(self._sd**2 + self._spreads**2 + error**2)
        return self._mixture(self._loc, sd, self["mu"].var() + variance + mean**2 + error**2)

    def new_group(self) -> NormalMixture:
        return self._new(0.0)

    def predictive(self, error: float | None = None, group: Any = None) -> NormalMixture:
        """Return the distribution of a further estimate, from a new group or from the one named.

        ``error`` is its standard error: by default the named group's own, or else the median one.
        """
        index = None if group is None else self._index(group)
        usual = np.median(self._errors) if index is None else self._errors[index]
        error = inputs.positive("error", usual if error is None else error)
        if index is None:
            return self._new(error)
        origin, loc, sd = self._components(index)
        return NormalMixture(self._weights, origin, loc, np.hypot(sd, error))

    @cached_property
    def point_fits(self) -> dict[str, PointFit]:
        return empirical.point_fits(self._data)

    def findings(self) -> list[str]:
        return [
            f"The population's mean effect has {self._interval(self['mu'])}.",
            f"The sd between groups has {self._interval(self['spread'])}.",
            *self._who_shrinks(),
            f"The effect in a new group has {self._interval(self.new_group())}.",
        ]
