"""The successes in a finite population, from a sample drawn without replacement."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

from bayes_ppl.core import inputs
from bayes_ppl.core.answers import Answer
from bayes_ppl.core.fields import field
from bayes_ppl.core.inputs import InputError
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.distributions.counts import HypergeometricCount, Shifted
from bayes_ppl.distributions.discrete import BetaBinomialCount
from bayes_ppl.models.conjugate.model import SEVERAL, Conjugate

if TYPE_CHECKING:
    import pymc as pm


#: NumPy simulates no larger population.
LARGEST_POPULATION = 10**9 - 1


def update(alpha: float, beta: float, successes: int, drawn: int, unseen: int) -> BetaBinomialCount:
    """Return the successes among ``unseen`` items, after ``successes`` were seen in ``drawn`` others."""
    return BetaBinomialCount(unseen, alpha + successes, beta + (drawn - successes))


class Hypergeometric(Conjugate):
    """The ``total`` of successes in a population, with a Beta-Binomial prior; the default is uniform.

    ``alpha`` and ``beta`` describe the population before any draw. Earlier draws, which were not put back,
    enter as ``seen_successes`` and ``seen_trials``; ``update`` keeps count of them. The posterior's
    ``predictive(trials=1)`` is the distribution of successes in that many further draws.

    Examples
    --------
    >>> Hypergeometric(successes=3, trials=10, population=58).solve()["total"].mean()
    19.0
    """

    successes: int = field("data", "number", inputs.count, "the successes in the sample")
    trials: int = field("data", "number", inputs.count, "the size of the sample")
    population: int = field("setting", "number", inputs.count, "the size of the whole population")
    alpha: float = field("prior", "number", inputs.positive, "the prior's successes", default=1.0)
    beta: float = field("prior", "number", inputs.positive, "the prior's failures", default=1.0)
    seen_successes: int = field("setting", "number", inputs.count, "the successes drawn earlier", default=0)
    seen_trials: int = field("setting", "number", inputs.count, "the items drawn earlier", default=0)

    outcome = "successes"
    equations = (
        r"K \sim \mathrm{BetaBinomial}(N, \alpha, \beta)",
        r"k \mid K \sim \mathrm{Hypergeometric}(N, K, n)",
    )

    def _settle(self) -> None:
        inputs.successes_within_trials(self.successes, self.trials)
        if self.seen_successes > self.seen_trials:
            raise InputError(
                f"seen_successes must not exceed seen_trials={self.seen_trials}; got {self.seen_successes}."
            )
        drawn = self.seen_trials + self.trials
        if not max(drawn, 1) <= self.population <= LARGEST_POPULATION:
            raise InputError(
                f"population must be at least 1 and the {drawn:,} items drawn, and below a billion; "
                f"got population={self.population}."
            )

    @classmethod
    def example(cls) -> Self:
        return cls(successes=7, trials=20, population=80, alpha=2, beta=3)

    def solve(self) -> Posterior:
        """Return the posterior: ``total | k ~ k + BetaBinomial(N - n, alpha + k, beta + n - k)``."""
        k, n = self.seen_successes + self.successes, self.seen_trials + self.trials
        left = self.population - n

        def predictive(trials: int = 1) -> BetaBinomialCount:
            if (trials := inputs.count("trials", trials)) > left:
                raise InputError(f"trials must not exceed the {left:,} items left; got trials={trials}.")
            return update(self.alpha, self.beta, k, n, trials)

        sample = update(self.alpha, self.beta, self.seen_successes, self.seen_trials, self.trials)
        after: Any = {"alpha": self.alpha, "beta": self.beta, "seen_successes": k, "seen_trials": n}
        return self._posterior(predictive, lambda: sample.logpmf(self.successes), **after)

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        with pm.Model() as model:
            size, trials, seen, found = (
                self._data(name).astype("int64")
                for name in ("population", "trials", "seen_trials", "seen_successes")
            )
            alpha, beta = self._data("alpha"), self._data("beta")
            total = pm.BetaBinomial("total", n=size, alpha=alpha, beta=beta)
            # Earlier draws are part of the prior, so they enter divided by their own probability.
            earlier = pm.logp(pm.HyperGeometric.dist(N=size, k=total, n=seen), found)
            pm.Potential("earlier", earlier - pm.logp(pm.BetaBinomial.dist(alpha, beta, seen), found))
            successes = pm.Data("successes_data", self.observed)
            left = pm.math.clip(total - found, 0, size - seen)
            pm.HyperGeometric("successes", N=size - seen, k=left, n=trials, observed=successes, shape=1)
        return model

    def prior_distribution(self) -> Joint:
        k, n = self.seen_successes, self.seen_trials
        return Joint({"total": Shifted(update(self.alpha, self.beta, k, n, self.population - n), k)})

    def describe_prior(self) -> str:
        seen = f", given {self.seen_successes} successes in {self.seen_trials} earlier draws"
        prior = f"total ~ BetaBinomial({self.population}, {self.alpha:.12g}, {self.beta:.12g})"
        return prior + seen if self.seen_trials else prior

    def _predictives(self, posterior: Any) -> Iterator[Answer]:
        seen = {
            "seen_successes": self.seen_successes + self.successes,
            "seen_trials": self.seen_trials + self.trials,
        }
        if left := self.population - seen["seen_trials"]:
            yield self._predicted("a further draw", posterior.predictive(), trials=1, **seen)
            more = min(left, SEVERAL)
            yield self._predicted(f"{more} further draws", posterior.predictive(more), trials=more, **seen)

    def likelihood(self, values: Values) -> HypergeometricCount:
        left = values["total"][:, None] - self.seen_successes
        return HypergeometricCount(self.population - self.seen_trials, left, self.trials)

    def maximum_likelihood(self) -> dict[str, float]:
        """Return the estimate from this sample; as in any update, earlier draws are part of the prior."""
        k, n, left = self.successes, self.trials, self.population - self.seen_trials
        return {"total": self.seen_successes + min(k * (left + 1) // n, left)} if n else {}
