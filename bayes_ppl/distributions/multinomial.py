"""Counts of several outcomes, over the last axis."""

from __future__ import annotations

from typing import Any

import numpy as np

from bayes_ppl.core.distribution import Discrete, Shape
from bayes_ppl.core.inputs import Array
from bayes_ppl.distributions.dirichlet import Dirichlet
from bayes_ppl.distributions.discrete import BetaBinomialCount, Binomial, Poisson
from bayes_ppl.distributions.multivariate import Multivariate


class CountVector(Multivariate, Discrete):
    """How ``trials`` tries fall among the outcomes. Only ``logpdf`` and ``draw`` are joint."""

    trials: Any

    def support(self) -> tuple[Any, Any]:
        return 0, np.expand_dims(self.trials, -1)


class Multinomial(CountVector):
    """Counts of tries that fall on the outcomes with probabilities ``shares``."""

    shares: Array

    def marginal(self) -> Binomial:
        return Binomial(self.support()[1], self.shares)

    def logpdf(self, x: Any) -> Any:
        # Independent Poissons, given their sum; no large log-factorials are left to cancel.
        rate = np.maximum(self.trials, 1.0)
        value = Poisson(rate[..., None] * self.shares).logpdf(x).sum(axis=-1) - Poisson(rate).logpdf(
            self.trials
        )
        return np.where(np.sum(x, axis=-1) == self.trials, value, -np.inf)[()]

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        return rng.multinomial(np.asarray(self.trials, dtype=np.int64), self.shares, shape[:-1])


class DirichletMultinomial(CountVector):
    """Counts of tries that share one set of Dirichlet(alpha) probabilities."""

    alpha: Array

    def marginal(self) -> BetaBinomialCount:
        share = Dirichlet(self.alpha).marginal()
        return BetaBinomialCount(self.support()[1], share.alpha, share.beta)

    def logpdf(self, x: Any) -> Any:
        # Likelihood times prior over posterior, at the posterior mean, where all three are tame.
        posterior = Dirichlet(self.alpha + self.possible(x)[1])
        shares = posterior.mean()
        return (
            Multinomial(self.trials, shares).logpdf(x)
            + Dirichlet(self.alpha).logpdf(shares)
            - posterior.logpdf(shares)
        )

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        return Multinomial(self.trials, Dirichlet(self.alpha).draw(rng, shape)).draw(rng, shape)
