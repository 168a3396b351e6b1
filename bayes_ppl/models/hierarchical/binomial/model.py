"""Success rates of several groups, partly pooled through a Beta population."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.answers import Answer
from bayes_ppl.core.fields import Column, Names, field
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.model import Counterpart, Statistic
from bayes_ppl.distributions.continuous import Beta
from bayes_ppl.distributions.discrete import Binomial
from bayes_ppl.models.hierarchical.binomial.counts import Successes
from bayes_ppl.models.hierarchical.binomial.exact import SuccessRates
from bayes_ppl.models.hierarchical.binomial.priors import PRIORS, hyperprior, population_prior
from bayes_ppl.models.hierarchical.model import Hierarchy, by_group, rate_statistics, some_counts

if TYPE_CHECKING:
    import pymc as pm


class HierarchicalBinomial(Hierarchy):
    """Success rates of several groups, partly pooled through a Beta population.

    Each rate is drawn from a Beta with mean m and concentration K = a + b. A group may have no trials.

    Parameters
    ----------
    successes, trials : array_like
        The counts of each group. Without ``trials``, ``successes`` is one 0/1 outcome for each row, and the
        model keeps only the counts, by group in sorted order.
    groups : array_like, optional
        The name of each group, or the group of each raw row.
    prior : {"spike-and-slab", "logit-normal", "uniform", "bda3"}
        The default is broad on logit(m) and on the relative differences between groups, so it suits rare
        rates as well as common ones, and gives a 20% chance that the groups are nearly alike.
        "logit-normal" lacks that. The others take m as uniform, with p(K) = (1 + K)^-2 or the improper
        p(a, b) = (a + b)^-5/2.

    Examples
    --------
    >>> model = HierarchicalBinomial(successes=[9, 11, 10, 10], trials=[50_000] * 4)
    >>> print(f"{model.solve()['population_mean'].median():.5f}")
    0.00020
    """

    successes: Column = field(
        "data", "column", some_counts, "the successes in each group, or raw 0/1 outcomes"
    )
    trials: Column = field(
        "data", "column", some_counts, "the trials in each group; omit for raw outcomes", default=None
    )
    groups: Names = field("data", "labels", None, "the name of each group", default=None, names="row")
    prior: str = field(
        "prior",
        "text",
        lambda name, value: inputs.choice(name, value, list(PRIORS)),
        "the prior of the population: spike-and-slab, logit-normal, uniform or bda3 (improper)",
        default="spike-and-slab",
        if_absent="uniform",
    )

    outcome = "successes"
    equations = (
        r"\mathrm{logit}\, m \sim \mathrm{Normal}(0, 6^2), \; p(d) = (1 + d/8)^{-9}, \; 1/d = K m (1 - m)"
        r" \text{ (logit-normal)}",
        r"p(d) = 0.8 f(d) + 0.2 \cdot 200 f(200 d), \; f = \mathrm{Lomax}(16, 24) \text{ (spike-and-slab)}",
        r"m \sim \mathrm{Uniform}(0, 1), \; p(K) = (1 + K)^{-2} \text{ (uniform) or } K^{-3/2}"
        r" \text{ (bda3)}",
        r"\theta_i \mid m, K \sim \mathrm{Beta}(m K, (1 - m) K)",
        r"k_i \mid \theta_i \sim \mathrm{Binomial}(n_i, \theta_i)",
    )

    def _settle(self) -> None:
        if self.trials is None:
            self._count_rows()
        inputs.same_length(successes=self.successes, trials=self.trials)
        inputs.successes_within_trials(self.successes, self.trials)
        inputs.countable_total("trials", self.trials)
        if self.prior == "bda3" and not np.any((self.successes > 0) & (self.successes < self.trials)):
            raise InputError(
                "prior must be a proper one, such as the default, unless some group has a success and a "
                "failure, or the posterior is improper; got prior='bda3'."
            )
        names = inputs.labels("groups", self.groups, len(self.trials))
        self._set(groups=names, _names=names)

    def _count_rows(self) -> None:
        rule = "be 0 or 1 when trials is left out (for summary counts, give trials too)"
        inputs.require("successes", self.successes, self.successes <= 1, rule)
        if self.groups is None:
            raise InputError("groups must name the group of each row when trials is left out; got none.")
        self._set(**by_group(self.groups, successes=self.successes, trials=np.ones(len(self.successes))))

    @classmethod
    def example(cls) -> Self:
        return cls(
            successes=[3, 15, 2, 20, 7, 1],
            trials=[10, 30, 5, 40, 15, 4],
            groups=list("ABCDEF"),
            prior="uniform",
        )

    def solve(self) -> SuccessRates:
        """Return the posterior, by quadrature over m and K.

        Given them, ``theta_i ~ Beta(m K + k_i, (1 - m) K + n_i - k_i)``. Its
        ``predictive(trials=1, group=None)`` is the distribution of successes in a new or a named group.
        """
        counts, pairs = Successes.distinct(self.successes, self.trials)
        return SuccessRates(self, counts, pairs, hyperprior(self.prior), proper=self.prior != "bda3")

    def to_pymc(self) -> pm.Model:
        from bayes_ppl.models.hierarchical.binomial.pymc_model import textbook

        return textbook(**self.fields())

    def counterpart(self) -> Counterpart:
        from bayes_ppl.models.hierarchical.binomial.pymc_model import collapsed

        return collapsed(self.successes, self.trials, self.prior)

    def prior_distribution(self) -> Joint:
        return self._prior_from(**population_prior(self.prior))

    def _theta(self, population_mean: Array, concentration: Array) -> Beta:
        mean, size = population_mean[:, None], concentration[:, None].repeat(len(self.groups), axis=1)
        return Beta(mean * size, (1 - mean) * size)

    def describe_prior(self) -> str:
        return f"{PRIORS[self.prior]} ({self.prior})"

    def other_priors(self) -> list[dict[str, Any]]:
        return [{"prior": name} for name in PRIORS if name != self.prior]

    def likelihood(self, values: Values) -> Binomial:
        return Binomial(self.trials, values["theta"])

    def maximum_likelihood(self) -> dict[str, Array]:
        return {"theta": self.successes / np.where(self.trials > 0, self.trials, np.nan)}

    def answers(self, posterior: SuccessRates) -> Iterator[Answer]:
        from bayes_ppl.models.hierarchical.binomial.definitions import RateDefinitions

        return RateDefinitions(self.successes, self.trials).answers(posterior)

    def statistics(self) -> dict[str, Statistic]:
        return rate_statistics("successes", self.trials)
