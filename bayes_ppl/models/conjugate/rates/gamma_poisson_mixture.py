"""The rate of events, under a mixture of Gamma priors."""

from __future__ import annotations

from typing import Any, Self

from bayes_ppl.models.conjugate.prior_mixture import PriorMixture
from bayes_ppl.models.conjugate.rates.gamma_poisson import GammaPoisson


class GammaPoissonMixture(PriorMixture):
    """A Poisson rate under a mixture of Gamma priors: give lists of ``prior_shape`` and ``prior_rate``.

    Examples
    --------
    >>> model = GammaPoissonMixture(counts=[0], prior_shape=1, prior_rate=[1, 3])
    >>> model.solve()["component"].pmf([0, 1]).round(4).tolist()
    [0.4, 0.6]
    """

    pair = GammaPoisson

    @classmethod
    def example(cls) -> Self:
        fields: dict[str, Any] = {"counts": [3, 0, 4, 2], "prior_shape": [6, 12], "prior_rate": [5, 3.5]}
        return cls(**fields, weights=[0.7, 0.3])
