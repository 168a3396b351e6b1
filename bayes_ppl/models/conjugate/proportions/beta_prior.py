"""A Beta prior on a probability whose likelihood is ``theta ** successes * (1 - theta) ** failures``."""

from __future__ import annotations

from abc import abstractmethod

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.fields import field
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.distributions.continuous import Beta
from bayes_ppl.models.conjugate.model import Conjugate


def update(alpha: float, beta: float, successes: float, failures: float) -> tuple[float, float]:
    """Return the posterior's parameters: the successes add to ``alpha``, and the failures to ``beta``."""
    return alpha + successes, beta + failures


class BetaPrior(Conjugate):
    """The fields of a Beta prior on ``theta``."""

    alpha: float = field("prior", "number", inputs.positive, "the Beta prior's successes", default=1.0)
    beta: float = field("prior", "number", inputs.positive, "the Beta prior's failures", default=1.0)

    @abstractmethod
    def _totals(self) -> tuple[float, float]:
        """Return the successes and the failures."""

    def _centre(self) -> dict[str, float]:
        return {"theta": min(self.alpha / (self.alpha + self.beta), 1 - 2**-53)}

    def prior_distribution(self) -> Joint:
        return Joint({"theta": Beta(self.alpha, self.beta)})

    def describe_prior(self) -> str:
        return f"theta ~ Beta({self.alpha:.12g}, {self.beta:.12g})"

    def maximum_likelihood(self) -> dict[str, float]:
        successes, failures = self._totals()
        return {"theta": successes / (successes + failures)} if successes + failures else {}


def odds_against(values: Values) -> Array:
    """Return the odds of failure for each draw of ``theta``, as a column."""
    theta = values["theta"][:, None]
    with np.errstate(divide="ignore", over="ignore"):
        return (1 - theta) / theta
