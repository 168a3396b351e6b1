"""Plain sentences about variables that are vectors or covariance matrices."""

from __future__ import annotations

import numpy as np

from bayes_ppl.core.posterior import Posterior
from bayes_ppl.core.table import figure
from bayes_ppl.distributions.continuous import InverseGamma
from bayes_ppl.distributions.dirichlet import Dirichlet
from bayes_ppl.distributions.wishart import InverseWishart

_MOST = 5


def in_words(subject: str, middle: float, low: float, high: float) -> str:
    """Return a sentence with a quantity's median and 95% interval."""
    median, lower, upper = (figure(value, (high - low) / 4) for value in (middle, low, high))
    return f"{subject} has posterior median {median}, with 95% interval {lower} to {upper}."


class VectorPosterior(Posterior):
    """Its findings cover the first elements of a vector, the largest shares, and a covariance's diagonal."""

    def findings(self) -> list[str]:
        sentences = []
        for name, whole in reversed(list(self.items())):
            if not whole.shape:
                continue
            names, each = self.element_names(name, whole.shape), whole.marginal()
            if isinstance(whole, InverseWishart):
                size = len(whole.scale)
                names = names[:: size + 1]
                each = InverseGamma((whole.df - size + 1) / 2, np.diag(whole.scale) / 2)
            middle, (low, high) = each.median(), each.interval(0.95)
            order = np.argsort(-middle, kind="stable") if isinstance(whole, Dirichlet) else range(len(names))
            sentences += [in_words(names[i], middle[i], low[i], high[i]) for i in order[:_MOST]]
        return sentences + super().findings()
