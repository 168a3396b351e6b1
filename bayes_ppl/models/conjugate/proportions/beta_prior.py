"""A Beta prior on a success probability, with sampling that stops at a set number of successes."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.fields import field
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.distributions.continuous import Beta
from bayes_ppl.models.conjugate.model import Conjugate

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable


class BetaPrior(Conjugate):
    """The posterior of ``theta`` is Beta(alpha + successes, beta + failures)."""

    alpha: float = field("prior", "number", inputs.positive, "the Beta prior's successes", default=1.0)
    beta: float = field("prior", "number", inputs.positive, "the Beta prior's failures", default=1.0)

    @abstractmethod
    def _totals(self) -> tuple[float, float]:
        """Return the successes and the failures."""

    @abstractmethod
    def _predictive(self, alpha: float, beta: float) -> Callable[..., Distribution]:
        """Return the function that gives the distribution of new data under Beta(alpha, beta)."""

    def solve(self) -> Posterior:
        """Return the posterior: the successes add to ``alpha``, and the failures to ``beta``."""
        successes, failures = self._totals()
        a, b = self.alpha + successes, self.beta + failures
        factors = {"theta": Beta(a, b)}
        return Posterior(
            self,
            factors,
            log_evidence=lambda: self._log_evidence_at(Joint(factors), theta=min(a / (a + b), 1 - 2**-53)),
            predictive=self._predictive(a, b),
            parameters={"alpha": a, "beta": b},
        )

    def _pymc_prior(self) -> TensorVariable:
        """Add ``theta`` to the PyMC model that is being built."""
        import pymc as pm

        return pm.Beta("theta", alpha=self._data("alpha"), beta=self._data("beta"))

    def prior_distribution(self) -> Joint:
        return Joint({"theta": Beta(self.alpha, self.beta)})

    def describe_prior(self) -> str:
        return f"theta ~ Beta({self.alpha:.12g}, {self.beta:.12g})"

    def maximum_likelihood(self) -> dict[str, float]:
        successes, failures = self._totals()
        return {"theta": successes / (successes + failures)} if successes else {}


def odds_against(values: Values) -> Array:
    """Return the odds of failure for each draw of ``theta``, as a column."""
    theta = values["theta"][:, None]
    with np.errstate(divide="ignore", over="ignore"):
        return (1 - theta) / theta
