"""Estimates with known standard errors, partly pooled through a Normal population."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from bayes_ppl.core import inputs
from bayes_ppl.core.answers import Answer
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.fields import Column, Defaulted, Names, field
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.model import Counterpart, Model, Statistic
from bayes_ppl.distributions.continuous import Normal
from bayes_ppl.distributions.lifetimes import BetaPrime
from bayes_ppl.models.hierarchical.normal.distributions import Prior
from bayes_ppl.models.hierarchical.normal.empirical import centre_and_scale
from bayes_ppl.models.hierarchical.normal.exact import EffectsPosterior
from bayes_ppl.models.hierarchical.normal.spread import Estimates
from bayes_ppl.numerics.special import centre

if TYPE_CHECKING:
    import pymc as pm


def _estimates(name: str, value: ArrayLike) -> Array:
    return inputs.numbers(name, value, least=1)


class HierarchicalNormal(Model):
    """Estimates with known standard errors, partly pooled through a Normal population.

    Parameters
    ----------
    estimates, errors : array_like
        Each group's own estimate, and its known standard error.
    groups : array_like, optional
        The name of each group.
    prior_mean, prior_sd : float, optional
        The Normal prior of mu. Left out, it is centred on the weighted mean of the estimates, and is ten
        times as wide as their scatter, or more if ``prior_mean`` is far off.
    spread_scale : float, optional
        The median of the spread's half-Cauchy prior. Left out, it is that scatter: the sd of an informative
        estimate about mu, with the spread between groups counted three times over.
    scaling : {"weighted", "unweighted"}
        By default a study with a huge error moves none of these. "unweighted" takes the plain mean and sd
        of the estimates, with the median error added in quadrature.

    Examples
    --------
    >>> schools = HierarchicalNormal(
    ...     estimates=[28, 8, -3, 7, -1, 1, 18, 12],
    ...     errors=[15, 10, 16, 11, 9, 11, 10, 18],
    ...     prior_mean=0,
    ...     prior_sd=5,
    ...     spread_scale=5,
    ... )
    >>> print(round(schools.solve()["spread"].mean(), 4))
    3.5977
    """

    estimates: Column = field("data", "column", _estimates, "each group's own estimate")
    errors: Column = field("data", "column", inputs.positives, "the known standard error of each estimate")
    groups: Names = field("data", "labels", None, "the name of each group", default=None, names="row")
    prior_mean: Defaulted = field("prior", "number", inputs.number, "the prior mean of mu", default=None)
    prior_sd: Defaulted = field("prior", "number", inputs.positive, "the prior sd of mu", default=None)
    spread_scale: Defaulted = field(
        "prior", "number", inputs.positive, "the prior median of the sd between groups", default=None
    )
    scaling: str = field(
        "setting",
        "text",
        lambda name, value: inputs.choice(name, value, ("weighted", "unweighted")),
        "how prior fields that are left out follow the estimates: weighted by precision, or unweighted",
        default="weighted",
        if_absent="unweighted",
    )

    outcome = "estimates"
    latent = ("theta",)
    equations = (
        r"\mu \sim \mathrm{Normal}(m, s^2)",
        r"\tau \sim \mathrm{HalfCauchy}(A)",
        r"\theta_j \mid \mu, \tau \sim \mathrm{Normal}(\mu, \tau^2)",
        r"y_j \mid \theta_j \sim \mathrm{Normal}(\theta_j, \sigma_j^2)",
    )

    def _settle(self) -> None:
        inputs.same_length(estimates=self.estimates, errors=self.errors)
        least = 1 / inputs.LARGEST_NUMBER
        inputs.require("errors", self.errors, self.errors >= least, f"be at least {least:g}")
        self._set(groups=inputs.labels("groups", self.groups, len(self.errors)))
        if None in self._prior:
            if self.scaling == "weighted":
                mean, scale = centre_and_scale(Estimates(self.estimates, self.errors))
            else:
                mean, squares = centre(self.estimates)
                scale = math.hypot(math.sqrt(squares / len(self.errors)), np.median(self.errors))
            self._scale(prior_mean=mean)
            self._scale(prior_sd=10 * math.hypot(scale, mean - self.prior_mean), spread_scale=scale)

    @property
    def _prior(self) -> Prior:
        return Prior(self.prior_mean, self.prior_sd, self.spread_scale)

    @classmethod
    def example(cls) -> Self:
        return cls(
            estimates=[28, 8, -3, 7, -1, 1, 18, 12],
            errors=[15, 10, 16, 11, 9, 11, 10, 18],
            groups=list("ABCDEFGH"),
            prior_mean=1,
            prior_sd=6,
            spread_scale=5,
        )

    def solve(self) -> EffectsPosterior:
        """Return the posterior, by quadrature over the spread; given that, everything is Normal.

        Its ``predictive(error=None, group=None)`` is the distribution of a further estimate.
        """
        return EffectsPosterior(self, self.estimates, self.errors, self.groups, self._prior)

    def to_pymc(self) -> pm.Model:
        from bayes_ppl.models.hierarchical.normal.pymc_model import textbook

        return textbook(self.estimates, self.errors, self.groups, self._prior)

    def counterpart(self) -> Counterpart:
        from bayes_ppl.models.hierarchical.normal.pymc_model import collapsed

        return collapsed(self.estimates, self.errors, self._prior)

    def prior_distribution(self) -> Joint:
        # The square of a half-Cauchy variable is a ratio of two chi-squares with one degree of freedom.
        mu, spread = Normal(self.prior_mean, self.prior_sd), BetaPrime(0.5, 0.5, self.spread_scale**2, 2.0)
        return Joint(
            {"mu": mu, "spread": spread, "theta": self._effects},
            dims={"theta": ("group",)},
            coords={"group": self.groups},
        )

    def _effects(self, mu: Array, spread: Array) -> Normal:
        return Normal(mu[:, None], spread[:, None].repeat(len(self.groups), axis=1))

    def new_groups(self, values: Values) -> dict[str, Distribution]:
        return {"theta": self._effects(values["mu"], values["spread"])}

    def describe_prior(self) -> str:
        return (
            f"mu ~ Normal({self.prior_mean:.12g}, sd {self.prior_sd:.6g}); "
            f"spread ~ HalfCauchy({self.spread_scale:.6g}){self._scaled_note()}"
        )

    def other_priors(self) -> list[dict[str, Any]]:
        # A half-Cauchy is so broad that halving or doubling its scale hides how much it matters.
        return [{"spread_scale": self.spread_scale * factor} for factor in (0.1, 10)]

    def likelihood(self, values: Values) -> Normal:
        return Normal(values["theta"], self.errors)

    def maximum_likelihood(self) -> dict[str, Array]:
        return {"theta": self.estimates}

    def answers(self, posterior: EffectsPosterior) -> Iterator[Answer]:
        from bayes_ppl.models.hierarchical.normal.definitions import EffectDefinitions

        return EffectDefinitions(self.estimates, self.errors).answers(posterior)

    def residuals(self, data: Array) -> None:
        """Return None, as groups have no order."""

    def statistics(self) -> dict[str, Statistic]:
        statistics: dict[str, Statistic] = {"mean": lambda data: data.mean(axis=1)}
        if len(self.groups) < 2:
            return statistics
        return statistics | {
            "spread between groups": lambda data: data.std(axis=1),
            "lowest estimate": lambda data: data.min(axis=1),
            "highest estimate": lambda data: data.max(axis=1),
        }
