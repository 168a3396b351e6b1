"""Success rates of several groups, partly pooled through a Beta population."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.answers import Answer
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.fields import Column, Names, field
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.model import Counterpart, Model, Statistic
from bayes_ppl.distributions.discrete import Binomial
from bayes_ppl.models.hierarchical.binomial.exact import RatesPosterior
from bayes_ppl.models.hierarchical.binomial.priors import PRIORS, group_rates, joint_prior

if TYPE_CHECKING:
    import pymc as pm


def _counts(name: str, value: Any) -> Array:
    return inputs.counts(name, value, least=1)


class HierarchicalBinomial(Model):
    """Success rates of several groups, partly pooled through a Beta population.

    Each rate is drawn from a Beta with mean m and concentration K = a + b. A group may have no trials.

    Parameters
    ----------
    successes, trials : array_like
        The counts of each group.
    groups : array_like, optional
        The name of each group.
    prior : {"logit-normal", "uniform", "bda3"}
        The default is broad on logit(m) and on the relative differences between groups, so it suits rare
        rates as well as common ones. The others take m as uniform, with p(K) = (1 + K)^-2 or the improper
        p(a, b) = (a + b)^-5/2.

    Examples
    --------
    >>> model = HierarchicalBinomial(successes=[9, 11, 10, 10], trials=[50_000] * 4)
    >>> print(f"{model.solve()['population_mean'].median():.5f}")
    0.00020
    """

    successes: Column = field("data", "column", _counts, "the successes in each group")
    trials: Column = field("data", "column", _counts, "the trials in each group")
    groups: Names = field("data", "labels", None, "the name of each group", default=None, names="row")
    prior: str = field(
        "prior",
        "text",
        lambda name, value: inputs.choice(name, value, list(PRIORS)),
        "the prior of the population: logit-normal, uniform or bda3 (improper)",
        default="logit-normal",
        if_absent="uniform",
    )

    outcome = "successes"
    latent = ("theta",)
    equations = (
        r"\mathrm{logit}\, m \sim \mathrm{Normal}(0, 6^2), \; p(d) = (1 + d/8)^{-9}, \; 1/d = K m (1 - m)"
        r" \text{ (logit-normal)}",
        r"m \sim \mathrm{Uniform}(0, 1), \; p(K) = (1 + K)^{-2} \text{ (uniform) or } K^{-3/2}"
        r" \text{ (bda3)}",
        r"\theta_i \mid m, K \sim \mathrm{Beta}(m K, (1 - m) K)",
        r"k_i \mid \theta_i \sim \mathrm{Binomial}(n_i, \theta_i)",
    )

    def _settle(self) -> None:
        inputs.same_length(successes=self.successes, trials=self.trials)
        inputs.successes_within_trials(self.successes, self.trials)
        if self.trials.sum() >= inputs.LARGEST_COUNT:
            raise InputError(f"trials must total less than 2**53; got {self.trials.sum():.15g}.")
        if self.prior == "bda3" and not np.any((self.successes > 0) & (self.successes < self.trials)):
            raise InputError(
                "prior must be 'logit-normal' or 'uniform' unless some group has both a success and a "
                "failure, or the posterior is improper; got prior='bda3'."
            )
        self._set(groups=inputs.labels("groups", self.groups, len(self.trials)))

    @classmethod
    def example(cls) -> Self:
        return cls(
            successes=[3, 15, 2, 20, 7, 1],
            trials=[10, 30, 5, 40, 15, 4],
            groups=list("ABCDEF"),
            prior="uniform",
        )

    def solve(self) -> RatesPosterior:
        """Return the posterior, by quadrature over m and K.

        Given them, ``theta_i ~ Beta(m K + k_i, (1 - m) K + n_i - k_i)``. Its
        ``predictive(trials=1, group=None)`` is the distribution of successes in a new or a named group.
        """
        return RatesPosterior(self, **self.fields())

    def to_pymc(self) -> pm.Model:
        from bayes_ppl.models.hierarchical.binomial.pymc_model import textbook

        return textbook(**self.fields())

    def counterpart(self) -> Counterpart:
        from bayes_ppl.models.hierarchical.binomial.pymc_model import collapsed

        return collapsed(self.successes, self.trials, self.prior)

    def prior_distribution(self) -> Joint:
        return joint_prior(self.prior, self.groups)

    def new_groups(self, values: Values) -> dict[str, Distribution]:
        return {"theta": group_rates(values["population_mean"], values["concentration"], len(self.groups))}

    def describe_prior(self) -> str:
        return f"{PRIORS[self.prior]} ({self.prior})"

    def other_priors(self) -> list[dict[str, Any]]:
        return [{"prior": name} for name in PRIORS if name != self.prior]

    def likelihood(self, values: Values) -> Binomial:
        return Binomial(self.trials, values["theta"])

    def maximum_likelihood(self) -> dict[str, Array]:
        return {"theta": self.successes / np.where(self.trials > 0, self.trials, np.nan)}

    def answers(self, posterior: RatesPosterior) -> Iterator[Answer]:
        from bayes_ppl.models.hierarchical.binomial.definitions import RateDefinitions

        return RateDefinitions(self.successes, self.trials).answers(posterior)

    def residuals(self, data: Array) -> None:
        """Return None, as groups have no order."""

    def statistics(self) -> dict[str, Statistic]:
        statistics: dict[str, Statistic] = {"total successes": lambda data: data.sum(axis=1)}
        tried = self.trials > 0
        if tried.sum() < 2:
            return statistics

        def of_rates(function: Any) -> Statistic:
            return lambda data: function(data[:, tried] / self.trials[tried], axis=1)

        named = {"spread between groups": np.std, "lowest rate": np.min, "highest rate": np.max}
        return statistics | {name: of_rates(function) for name, function in named.items()}
