"""What the models with a Normal population share."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.answers import Answer, Unchecked
from bayes_ppl.core.fields import Defaulted, field
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Factor, Joint, Values
from bayes_ppl.core.model import Counterpart, Statistic
from bayes_ppl.core.table import prose
from bayes_ppl.distributions.continuous import Normal
from bayes_ppl.models.hierarchical.model import Hierarchy, spread_statistics
from bayes_ppl.models.hierarchical.normal.distributions import Prior
from bayes_ppl.models.hierarchical.normal.exact import EffectsPosterior
from bayes_ppl.models.hierarchical.normal.spread import Estimates, Spread
from bayes_ppl.models.hierarchical.spread_prior import SpreadPrior, family_field

if TYPE_CHECKING:
    import pymc as pm

POPULATION = (
    r"\mu \sim \mathrm{Normal}(m, s^2)",
    r"\tau \sim \mathrm{HalfCauchy}(A) \text{, or half-Normal or flat}",
    r"\theta_j \mid \mu, \tau \sim \mathrm{Normal}(\mu, \tau^2)",
)


class NormalPopulation(Hierarchy):
    """Effects ``theta ~ Normal(mu, spread)``, one for each of ``_names``."""

    prior_mean: Defaulted = field("prior", "number", inputs.number, "the prior mean of mu", default=None)
    prior_sd: Defaulted = field("prior", "number", inputs.positive, "the prior sd of mu", default=None)
    spread_scale: Defaulted = field(
        "prior", "number", inputs.positive, "the scale of the prior of the sd between groups", default=None
    )
    spread_prior: str = family_field("half-cauchy")

    def _set_groups(self, names: tuple[str, ...], with_data: int) -> None:
        if self.spread_prior == "flat" and with_data < 3:
            raise InputError(
                f"spread_prior='flat' needs 3 or more groups with data, or they hardly bound the spread; got "
                f"{with_data}. Use 'half-cauchy' or 'half-normal'."
            )
        self._set(_names=names)

    def _scale_prior(self, mean: float, scale: float) -> None:
        self._scale(prior_mean=mean)
        self._scale(prior_sd=10 * math.hypot(scale, mean - self.prior_mean), spread_scale=scale)

    @property
    def _prior(self) -> Prior:
        return Prior(self.prior_mean, self.prior_sd, SpreadPrior(self.spread_prior, self.spread_scale))

    def prior_distribution(self) -> Joint:
        return self._prior_from(**self._population())

    def _population(self) -> dict[str, Factor]:
        return {"mu": Normal(self.prior_mean, self.prior_sd), "spread": self._prior.spread.distribution()}

    def _theta(self, mu: Array, spread: Array) -> Normal:
        return Normal(mu[:, None], spread[:, None].repeat(len(self._names), axis=1))

    def _describe_population(self) -> str:
        return f"mu ~ Normal({prose(self.prior_mean)}, sd {self.prior_sd:.6g}); spread ~ {self._prior.spread}"

    def describe_prior(self) -> str:
        return self._describe_population() + self._scaled_note()

    def other_priors(self) -> list[dict[str, Any]]:
        if not self._prior.spread.proper:
            return [{"spread_prior": "half-cauchy"}, {"spread_prior": "half-normal"}]
        # A half-Cauchy is so broad that halving or doubling its scale hides how much it matters.
        return [{"spread_scale": self.spread_scale * factor} for factor in (0.1, 10)]


class KnownErrors(NormalPopulation):
    """One of ``estimates`` for each group, with its standard error; NaN and infinite where there is none."""

    outcome = "estimates"
    equations = (*POPULATION, r"y_j \mid \theta_j \sim \mathrm{Normal}(\theta_j, \sigma_j^2)")
    _posterior: ClassVar[type[EffectsPosterior]] = EffectsPosterior
    if TYPE_CHECKING:
        estimates: Any = field("data", "column", None, "", default=None)
        errors: Any = field("data", "column", None, "", default=None)

    def solve(self) -> EffectsPosterior:
        """Return the posterior, by quadrature over the spread; given that, everything is Normal.

        Its ``predictive(error=None, group=None)`` is the distribution of a further estimate.
        """
        seen = ~np.isnan(self.estimates)
        spread = Spread(Estimates(self.estimates[seen], self.errors[seen]), self._prior)
        return self._posterior(self, self.estimates, self.errors, spread)

    def to_pymc(self) -> pm.Model:
        from bayes_ppl.models.hierarchical.normal.pymc_model import textbook

        return textbook(self.estimates, self.errors, self._names, self._prior)

    def counterpart(self) -> Counterpart:
        from bayes_ppl.models.hierarchical.normal.pymc_model import collapsed

        return collapsed(self.estimates, self.errors, self._prior)

    def likelihood(self, values: Values) -> Normal:
        return Normal(values["theta"], np.where(np.isnan(self.estimates), 1, self.errors))

    def maximum_likelihood(self) -> dict[str, Array]:
        return {"theta": self.estimates}

    def answers(self, posterior: EffectsPosterior) -> Iterator[Answer]:
        from bayes_ppl.models.hierarchical.normal.definitions import EffectDefinitions

        yield from EffectDefinitions(self.estimates, self.errors).answers(posterior)
        if posterior._small_study_effects():
            yield Unchecked("the test of funnel-plot asymmetry")

    def statistics(self) -> dict[str, Statistic]:
        seen = ~np.isnan(self.estimates)
        kept = slice(None) if seen.all() else seen
        between = spread_statistics("estimate", lambda data: data[:, kept]) if seen.sum() > 1 else {}
        return {"mean": lambda data: data[:, kept].mean(axis=1), **between}
