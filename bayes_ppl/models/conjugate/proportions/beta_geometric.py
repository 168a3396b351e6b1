"""A success probability, from the trials that it takes to succeed once."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.fields import Column, field
from bayes_ppl.core.joint import Values
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.distributions.counts import BetaNegativeBinomialCount, NegativeBinomial, Shifted
from bayes_ppl.models.conjugate.proportions.beta_prior import BetaPrior, odds_against, update

if TYPE_CHECKING:
    import pymc as pm


class BetaGeometric(BetaPrior):
    """Geometric counts under a Beta prior. Each counts the success too, so it is at least 1.

    The posterior's ``predictive()`` is the distribution of the trials in one new run.

    Examples
    --------
    >>> BetaGeometric(trials=[1, 4, 2], alpha=2, beta=2).solve()["theta"]
    Beta(alpha=5, beta=6)
    """

    trials: Column = field("data", "column", inputs.counts, "the trials up to and including each success")

    outcome = "trials"
    equations = (
        r"\theta \sim \mathrm{Beta}(\alpha, \beta)",
        r"n_i \mid \theta \sim \mathrm{Geometric}(\theta)",
    )

    def _settle(self) -> None:
        inputs.require("trials", self.trials, self.trials >= 1, "be 1 or more, as they count the success too")

    @classmethod
    def example(cls) -> Self:
        return cls(trials=[1, 4, 2, 7, 1, 3, 2, 5, 1, 9, 2, 3], alpha=4, beta=5)

    def _totals(self) -> tuple[float, float]:
        return self.trials.size, float(np.sum(self.trials - 1))

    def solve(self) -> Posterior:
        """Return the posterior: ``theta | trials ~ Beta(alpha + n, beta + sum(trials - 1))``."""
        a, b = update(self.alpha, self.beta, *self._totals())
        return self._posterior(lambda: Shifted(BetaNegativeBinomialCount(1.0, a, b), 1), alpha=a, beta=b)

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        with pm.Model() as model:
            trials, alpha, beta = map(self._data, ("trials", "alpha", "beta"))
            theta = pm.Beta("theta", alpha=alpha, beta=beta)
            pm.Geometric("trials", p=theta, observed=trials, shape=trials.shape)
        return model

    def likelihood(self, values: Values) -> Shifted:
        return Shifted(NegativeBinomial(1.0, odds_against(values)), 1)
