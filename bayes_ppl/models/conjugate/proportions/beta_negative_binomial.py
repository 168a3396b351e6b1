"""A success probability, from the failures that come before a set number of successes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

from bayes_ppl.core import inputs
from bayes_ppl.core.answers import Answer
from bayes_ppl.core.fields import Column, field
from bayes_ppl.core.joint import Values
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.distributions.counts import BetaNegativeBinomialCount, NegativeBinomial
from bayes_ppl.models.conjugate.model import SEVERAL
from bayes_ppl.models.conjugate.proportions.beta_prior import BetaPrior, odds_against, update

if TYPE_CHECKING:
    import pymc as pm


class BetaNegativeBinomial(BetaPrior):
    """Negative binomial counts under a Beta prior. As a known dispersion, ``successes`` need not be whole.

    The posterior's ``predictive()`` is the distribution of failures in one new run, and
    ``predictive(successes)`` that in a run of another length.

    Examples
    --------
    >>> BetaNegativeBinomial(failures=[4, 9], successes=3, alpha=2, beta=2).solve()["theta"]
    Beta(alpha=8, beta=15)
    """

    failures: Column = field("data", "column", inputs.counts, "the failures in each run")
    successes: float = field("setting", "number", inputs.positive, "the successes at which each run stops")

    outcome = "failures"
    equations = (
        r"\theta \sim \mathrm{Beta}(\alpha, \beta)",
        r"k_i \mid \theta \sim \mathrm{NegativeBinomial}(r, \theta)",
    )

    @classmethod
    def example(cls) -> Self:
        return cls(failures=[4, 9, 2, 7, 0, 5, 11, 3], successes=3, alpha=4, beta=5)

    def _totals(self) -> tuple[float, float]:
        return self.failures.size * self.successes, float(self.failures.sum())

    def solve(self) -> Posterior:
        """Return the posterior: ``theta | failures ~ Beta(alpha + n successes, beta + sum(failures))``."""
        a, b = update(self.alpha, self.beta, *self._totals())

        def predictive(successes: float = self.successes) -> BetaNegativeBinomialCount:
            return BetaNegativeBinomialCount(inputs.positive("successes", successes), a, b)

        return self._posterior(predictive, alpha=a, beta=b)

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        with pm.Model() as model:
            failures, n, alpha, beta = map(self._data, ("failures", "successes", "alpha", "beta"))
            theta = pm.Beta("theta", alpha=alpha, beta=beta)
            pm.NegativeBinomial("failures", n=n, p=theta, observed=failures, shape=failures.shape)
        return model

    def _predictives(self, posterior: Any) -> Iterator[Answer]:
        yield self._predicted("a new run", posterior.predictive())
        yield self._predicted(
            f"a run to {SEVERAL} successes", posterior.predictive(SEVERAL), successes=SEVERAL
        )

    def likelihood(self, values: Values) -> NegativeBinomial:
        return NegativeBinomial(self.successes, odds_against(values))
