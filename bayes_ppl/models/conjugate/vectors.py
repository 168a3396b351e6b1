"""Plain sentences about variables that are vectors or covariance matrices."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from bayes_ppl.core.display import Section
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.joint import described, summary_table
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.core.table import SHOWN_ROWS, with_interval
from bayes_ppl.distributions.continuous import InverseGamma
from bayes_ppl.distributions.dirichlet import Dirichlet
from bayes_ppl.distributions.wishart import InverseWishart

#: Findings describe this many elements of a vector, and of shares; they say how many more there are.
_MOST, _MOST_SHARES = 20, 5


def in_words(subject: str, middle: float, low: float, high: float) -> str:
    """Return a sentence with a quantity's median and 95% interval."""
    return f"{subject} has posterior median {with_interval(middle, low, high)}."


def variances(covariance: Any) -> InverseGamma:
    """Return the distribution of each diagonal element of an inverse Wishart."""
    return InverseGamma((covariance.df - len(covariance.scale) + 1) / 2, np.diag(covariance.scale) / 2)


class VectorPosterior(Posterior):
    """Its findings cover the first elements of a vector, the largest shares, and a covariance's diagonal."""

    def _elements(self, name: str) -> tuple[list[str], Distribution]:
        """Return the names and the marginals of a vector's elements, or of a covariance's diagonal."""
        names, whole = self.element_names(name, self[name].shape), self[name]
        if isinstance(whole, InverseWishart):
            return names[:: len(whole.scale) + 1], variances(whole)
        return names, whole.marginal()

    def _sections(self) -> list[Section]:
        # Each covariance takes a quadrature, and a table could show only a few of them.
        if not any(
            isinstance(each, InverseWishart) and each.scale.size > SHOWN_ROWS for each in self.values()
        ):
            return super()._sections()
        names, marginals = zip(*map(self._elements, self), strict=True)
        table = summary_table(np.concatenate(names).tolist(), described(marginals, 0.95), 0.95)
        table = replace(table, notes=[*table.notes, "For the covariances between columns, see summary()."])
        return [self.findings(), [table], self._provenance()]

    def findings(self) -> list[str]:
        sentences = []
        for name, whole in reversed(list(self.items())):
            if not whole.shape:
                continue
            names, each = self._elements(name)
            middle, (low, high) = each.median(), each.interval(0.95)
            shown: Any = range(min(len(names), _MOST))
            if isinstance(whole, Dirichlet):
                shown = np.argsort(-middle, kind="stable")[:_MOST_SHARES]
            sentences += [in_words(names[i], middle[i], low[i], high[i]) for i in shown]
            if len(names) > len(shown):
                sentences.append(f"For {len(names) - len(shown):,} more of {name}, see the summary.")
        return sentences + super().findings()
