"""One success probability, under a mixture of Beta priors."""

from __future__ import annotations

from typing import Any, Self

from bayes_ppl.models.conjugate.prior_mixture import PriorMixture
from bayes_ppl.models.conjugate.proportions.beta_binomial import BetaBinomial


class BetaBinomialMixture(PriorMixture):
    """One success probability under a mixture of Beta priors: give lists of ``alpha`` and ``beta``.

    Examples
    --------
    >>> model = BetaBinomialMixture(successes=1, trials=1, alpha=[1, 3], beta=[3, 1])
    >>> model.solve()["component"].pmf([0, 1]).round(4).tolist()
    [0.25, 0.75]
    """

    pair = BetaBinomial

    @classmethod
    def example(cls) -> Self:
        fields: dict[str, Any] = {"successes": 9, "trials": 20, "alpha": [6, 14], "beta": [14, 8]}
        return cls(**fields, weights=[0.7, 0.3])
