"""Plain sentences about variables that are vectors or covariance matrices."""

from __future__ import annotations

import numpy as np

from bayes_ppl.core.posterior import Posterior
from bayes_ppl.core.table import figure
from bayes_ppl.distributions.continuous import InverseGamma
from bayes_ppl.distributions.dirichlet import Dirichlet
from bayes_ppl.distributions.wishart import InverseWishart

_MOST = 5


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
            for i in order[:_MOST]:
                median, lower, upper = (figure(x[i], (high[i] - low[i]) / 4) for x in (middle, low, high))
                sentences.append(
                    f"{names[i]} has posterior median {median}, with 95% interval {lower} to {upper}."
                )
        return sentences + super().findings()
