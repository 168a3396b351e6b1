"""Plain sentences about variables that are vectors or covariance matrices."""

from __future__ import annotations

from typing import Any

import numpy as np

from bayes_ppl.core.posterior import Posterior
from bayes_ppl.core.table import figure
from bayes_ppl.distributions.continuous import InverseGamma
from bayes_ppl.distributions.dirichlet import Dirichlet
from bayes_ppl.distributions.wishart import InverseWishart

#: Findings describe this many elements of a vector, and of shares; they say how many more there are.
_MOST, _MOST_SHARES = 20, 5


def in_words(subject: str, middle: float, low: float, high: float) -> str:
    """Return a sentence with a quantity's median and 95% interval."""
    median, lower, upper = (figure(value, (high - low) / 4) for value in (middle, low, high))
    return f"{subject} has posterior median {median}, with 95% interval {lower} to {upper}."


def variances(covariance: Any) -> InverseGamma:
    """Return the distribution of each diagonal element of an inverse Wishart."""
    return InverseGamma((covariance.df - len(covariance.scale) + 1) / 2, np.diag(covariance.scale) / 2)


class VectorPosterior(Posterior):
    """Its findings cover the first elements of a vector, the largest shares, and a covariance's diagonal."""

    def findings(self) -> list[str]:
        sentences = []
        for name, whole in reversed(list(self.items())):
            if not whole.shape:
                continue
            names, each = self.element_names(name, whole.shape), whole.marginal()
            if isinstance(whole, InverseWishart):
                names, each = names[:: len(whole.scale) + 1], variances(whole)
            middle, (low, high) = each.median(), each.interval(0.95)
            shown: Any = range(min(len(names), _MOST))
            if isinstance(whole, Dirichlet):
                shown = np.argsort(-middle, kind="stable")[:_MOST_SHARES]
            sentences += [in_words(names[i], middle[i], low[i], high[i]) for i in shown]
            if len(names) > len(shown):
                sentences.append(f"For {len(names) - len(shown):,} more of {name}, see the summary.")
        return sentences + super().findings()
