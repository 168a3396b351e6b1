"""Rates of events in several groups, partly pooled through a Gamma population."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.answers import Answer
from bayes_ppl.core.fields import Column, Defaulted, Names, field
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.model import Counterpart, Statistic
from bayes_ppl.distributions.continuous import Gamma
from bayes_ppl.distributions.discrete import Poisson
from bayes_ppl.models.hierarchical.model import Hierarchy, by_group, rate_statistics, some_counts
from bayes_ppl.models.hierarchical.poisson.counts import Events
from bayes_ppl.models.hierarchical.poisson.exact import EventRates
from bayes_ppl.models.hierarchical.rates.counts import Hyperprior
from bayes_ppl.models.hierarchical.spread_prior import SpreadPrior, family_field
from bayes_ppl.numerics.special import log_gamma_density

if TYPE_CHECKING:
    import pymc as pm

#: Left out, the prior's mean is this many times the data's rate. Up to there it is Jeffreys' prior.
_HEADROOM = 10
#: The groups with an event that each prior needs, or the spread would have no posterior variance.
_LEAST_WITH_EVENTS = {"half-normal": 0, "half-cauchy": 1, "flat": 2}


_exposures = partial(inputs.non_negatives, least=1)


class HierarchicalPoisson(Hierarchy):
    """Rates of events in several groups, partly pooled through a Gamma population.

    Parameters
    ----------
    counts : array_like
        The events in each group.
    exposure : float or array_like
        Each group's time at risk or size, in any unit; or its expected count, which makes each rate a ratio
        of observed to expected. It may be 0 where the count is.
    groups : array_like, optional
        The name of each group. Rows with one name are added up, and the names are then sorted.
    prior_mean, prior_shape : float, optional
        The Gamma prior of the population's mean rate. Left out, it is Jeffreys' prior, of shape 1/2, with a
        mean of 10 times the pooled rate, or the median one if that is higher.
    spread_prior : {"half-normal", "half-cauchy", "flat"}
    spread_scale : float
        The prior of ``relative_spread``: the sd between groups over their mean, which has no unit.

    Examples
    --------
    >>> posterior = HierarchicalPoisson(counts=[9, 11, 10, 10], exposure=[5, 5, 5, 5]).solve()
    >>> print(f"{posterior['population_mean'].median():.1f}")
    2.0
    """

    counts: Column = field("data", "column", some_counts, "the events in each group")
    exposure: Column = field(
        "data", "column", _exposures, "each group's exposure or expected count", default=1.0
    )
    groups: Names = field("data", "labels", None, "the name of each group", default=None, names="row")
    prior_mean: Defaulted = field(
        "prior", "number", inputs.positive, "the prior mean of the population's rate", default=None
    )
    prior_shape: float = field(
        "prior", "number", inputs.positive, "the shape of that Gamma prior", default=0.5
    )
    spread_prior: str = family_field("half-normal")
    spread_scale: float = field(
        "prior", "number", inputs.positive, "the scale of the prior of the relative spread", default=1.25
    )

    outcome = "counts"
    equations = (
        r"m \sim \mathrm{Gamma}(a, a / m_0)",
        r"c \sim \mathrm{HalfNormal}(A) \text{, or half-Cauchy or flat}",
        r"\theta_i \mid m, c \sim \mathrm{Gamma}(1 / c^2, 1 / (m c^2))",
        r"k_i \mid \theta_i \sim \mathrm{Poisson}(E_i \theta_i)",
    )

    def _settle(self) -> None:
        if len(self.exposure) == 1:
            self._set(exposure=inputs.numbers("exposure", self.exposure.repeat(len(self.counts))))
        inputs.same_length(counts=self.counts, exposure=self.exposure)
        inputs.require(
            "counts", self.counts, (self.exposure > 0) | (self.counts == 0), "be 0 without exposure"
        )
        if not self.exposure.any():
            raise InputError("exposure must be above 0 in some group; got 0 in all.")
        inputs.countable_total("counts", self.counts)
        if self.groups is None:
            self._set(groups=inputs.labels("groups", None, len(self.counts)))
        else:
            self._set(**by_group(self.groups, counts=self.counts, exposure=self.exposure))
        self._set(_names=self.groups)
        if (seen := np.count_nonzero(self.counts)) < (least := _LEAST_WITH_EVENTS[self.spread_prior]):
            raise InputError(
                f"spread_prior={self.spread_prior!r} needs an event in {least} or more groups, or the data "
                f"hardly bound the spread; got {seen}. Use 'half-normal'."
            )
        pooled = (self.counts.sum() + 0.5) / self.exposure.sum()
        middle = np.nanmedian(self.maximum_likelihood()["theta"])
        self._scale(prior_mean=float(_HEADROOM * max(pooled, middle)))

    @classmethod
    def example(cls) -> Self:
        return cls(
            counts=[5, 11, 2, 14, 3, 19],
            exposure=[4.2, 6.5, 3.0, 5.1, 4.4, 9.8],
            groups=list("ABCDEF"),
            prior_mean=2,
            prior_shape=3,
            spread_scale=0.4,
        )

    @property
    def _spread(self) -> SpreadPrior:
        return SpreadPrior(self.spread_prior, self.spread_scale)

    def solve(self) -> EventRates:
        """Return the posterior, by quadrature over the population's mean m and its relative spread c.

        Given them, ``theta_i ~ Gamma(K + k_i, K / m + E_i)`` with ``K = 1 / c^2``. Its
        ``predictive(exposure=None, group=None)`` is the distribution of a count in a new or a named group.
        """
        shape, spread = self.prior_shape, self._spread
        prior = Hyperprior(
            lambda u, v: log_gamma_density(np.exp(u), shape, shape / self.prior_mean) + u,
            lambda v: spread.log_density(np.exp(-v / 2)) - v / 2 - np.log(2),
            reach=max(-2 * np.log(spread.scale), 0),
        )
        return EventRates(self, *Events.distinct(self.counts, self.exposure), prior, spread.proper)

    def to_pymc(self) -> pm.Model:
        from bayes_ppl.models.hierarchical.poisson.pymc_model import textbook

        return textbook(**self.fields())

    def counterpart(self) -> Counterpart:
        from bayes_ppl.models.hierarchical.poisson.pymc_model import collapsed

        return collapsed(self.counts, self.exposure, self.prior_mean, self.prior_shape, self._spread)

    def prior_distribution(self) -> Joint:
        mean = Gamma(self.prior_shape, self.prior_shape / self.prior_mean)
        return self._prior_from(population_mean=mean, relative_spread=self._spread.distribution())

    def _theta(self, population_mean: Array, relative_spread: Array) -> Gamma:
        size = (relative_spread[:, None] ** -2.0).repeat(len(self.groups), axis=1)
        return Gamma(size, size / population_mean[:, None])

    def describe_prior(self) -> str:
        return (
            f"population_mean ~ Gamma({self.prior_shape:.6g}, mean {self.prior_mean:.6g}); "
            f"relative_spread ~ {self._spread}{self._scaled_note()}"
        )

    def other_priors(self) -> list[dict[str, Any]]:
        return [{"spread_scale": self.spread_scale * factor} for factor in (0.2, 4)]

    def likelihood(self, values: Values) -> Poisson:
        return Poisson(values["theta"] * self.exposure)

    def maximum_likelihood(self) -> dict[str, Array]:
        return {"theta": self.counts / np.where(self.exposure > 0, self.exposure, np.nan)}

    def answers(self, posterior: EventRates) -> Iterator[Answer]:
        from bayes_ppl.models.hierarchical.poisson.definitions import EventDefinitions

        return EventDefinitions(self.counts, self.exposure).answers(posterior)

    def statistics(self) -> dict[str, Statistic]:
        return rate_statistics("count", self.exposure)
