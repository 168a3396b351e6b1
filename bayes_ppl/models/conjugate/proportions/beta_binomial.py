"""One success probability, from counts or from raw outcomes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.answers import Answer
from bayes_ppl.core.fields import Column, field
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values
from bayes_ppl.core.model import Statistic
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.distributions.continuous import Beta
from bayes_ppl.distributions.discrete import BetaBinomialCount, Binomial
from bayes_ppl.models.conjugate.model import SEVERAL, count_residuals
from bayes_ppl.models.conjugate.proportions.beta_prior import BetaPrior, update
from bayes_ppl.numerics.special import log_beta_density, log_binomial

if TYPE_CHECKING:
    import pymc as pm


def _count_or_counts(name: str, value: Any) -> int | Array:
    if isinstance(value, int | float) or np.ndim(value) == 0:
        return inputs.count(name, value)
    column = inputs.counts(name, value)
    return int(column[0]) if len(column) == 1 else column


class BetaBinomial(BetaPrior):
    """One success probability with a Beta prior.

    Give one count of successes and of trials, a column of each, or 0/1 outcomes without ``trials``.

    Examples
    --------
    >>> posterior = BetaBinomial(successes=30, trials=50, alpha=2, beta=2).solve()
    >>> posterior["theta"]
    Beta(alpha=32, beta=22)
    >>> posterior.update(successes=[1, 0, 1])["theta"]
    Beta(alpha=34, beta=23)
    """

    successes: Column = field("data", "column", _count_or_counts, "the successes, or raw 0/1 outcomes")
    trials: Column = field(
        "data", "column", _count_or_counts, "the trials; omit for raw outcomes", default=None
    )

    outcome = "successes"
    equations = (
        r"\theta \sim \mathrm{Beta}(\alpha, \beta)",
        r"k_i \mid \theta \sim \mathrm{Binomial}(n_i, \theta)",
    )

    def _settle(self) -> None:
        if self.trials is None:
            outcomes = np.asarray(self.successes)
            inputs.require("successes", outcomes, outcomes <= 1, "be 0 or 1 when trials is left out")
            self._set(trials=_count_or_counts("trials", np.ones_like(outcomes)))
        if not (type(self.successes) is type(self.trials) is int and self.successes <= self.trials):
            inputs.same_length(successes=self.observed, trials=np.atleast_1d(self.trials))
            inputs.successes_within_trials(self.successes, self.trials)
            inputs.countable_total("trials", self.trials)

    @classmethod
    def example(cls) -> Self:
        return cls(successes=30, trials=50, alpha=2, beta=3)

    def _totals(self) -> tuple[float, float]:
        if isinstance(self.trials, int):
            return self.successes, self.trials - self.successes
        successes = float(self.successes.sum())
        return successes, float(self.trials.sum()) - successes

    def solve(self) -> Posterior:
        """Return the posterior: with k successes in n trials, ``theta | k ~ Beta(alpha + k, beta + n - k)``.

        Its ``predictive(trials=1)`` is the distribution of successes in that many new trials.
        """
        successes, failures = self._totals()
        a, b = update(self.alpha, self.beta, successes, failures)

        def log_evidence() -> float:
            p, q = a / (a + b), b / (a + b)
            # Rows that hold only successes, or only failures, can be pooled; raw outcomes are all such rows.
            hits, tries = self.observed, np.atleast_1d(self.trials)
            mixed = (hits > 0) & (hits < tries)
            hits, tries = hits[mixed], tries[mixed]
            wins, losses = successes - hits.sum(), failures - (tries - hits).sum()
            likelihood = log_binomial(
                np.append(hits, [wins, 0]), np.append(tries, [wins, losses]), p, q
            ).sum()
            return float(
                likelihood + log_beta_density(p, self.alpha, self.beta, q) - log_beta_density(p, a, b, q)
            )

        def predictive(trials: int = 1) -> BetaBinomialCount:
            return BetaBinomialCount(inputs.count("trials", trials), a, b)

        return self._posterior(predictive, log_evidence, _RatePosterior, alpha=a, beta=b)

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        with pm.Model() as model:
            theta = pm.Beta("theta", alpha=pm.Data("alpha", self.alpha), beta=pm.Data("beta", self.beta))
            trials = pm.Data("trials", np.atleast_1d(self.trials).astype(float)).astype("int64")
            pm.Binomial("successes", n=trials, p=theta, observed=pm.Data("successes_data", self.observed))
        return model

    def _predictives(self, posterior: Any) -> Iterator[Answer]:
        yield self._predicted("a new trial", posterior.predictive(), trials=1)
        yield self._predicted(f"{SEVERAL} new trials", posterior.predictive(SEVERAL), trials=SEVERAL)

    def likelihood(self, values: Values) -> Binomial:
        return Binomial(self.trials, values["theta"][:, None])

    def residuals(self, data: Array) -> Array:
        return count_residuals(data, np.atleast_1d(self.trials))

    def statistics(self) -> dict[str, Statistic]:
        statistics: dict[str, Statistic] = {"total successes": lambda data: data.sum(axis=1)}
        tried = np.atleast_1d(self.trials) > 0
        if tried.sum() < 2:
            return statistics
        if np.max(self.trials) == 1:
            return statistics | {
                "switches between 0 and 1": lambda data: np.abs(np.diff(data[:, tried])).sum(axis=1)
            }
        return statistics | {
            "spread of rates": lambda data: np.std(data[:, tried] / self.trials[tried], axis=1)
        }


class _RatePosterior(Posterior):
    def findings(self) -> list[str]:
        theta = self["theta"]
        assert isinstance(theta, Beta)
        if min(theta.alpha, theta.beta) > 1:
            return super().findings()
        return [*super().findings(), theta.describe_mode()]
