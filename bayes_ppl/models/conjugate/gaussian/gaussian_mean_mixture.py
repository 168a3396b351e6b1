"""The mean of Gaussian data with known noise, under a mixture of Normal priors."""

from __future__ import annotations

from typing import Any, Self

from bayes_ppl.models.conjugate.gaussian.gaussian_mean import GaussianMean
from bayes_ppl.models.conjugate.prior_mixture import PriorMixture


class GaussianMeanMixture(PriorMixture):
    """A Gaussian mean under a mixture of Normal priors: give lists of ``prior_mean`` and ``prior_sd``.

    Examples
    --------
    >>> model = GaussianMeanMixture(x=[0], noise_sd=3, prior_mean=[0, 5], prior_sd=4)
    >>> model.solve()["component"].pmf([0, 1]).round(4).tolist()
    [0.6225, 0.3775]
    """

    pair = GaussianMean

    @classmethod
    def example(cls) -> Self:
        fields: dict[str, Any] = {
            "x": [1.9, 0.2, 1.4, 0.9],
            "noise_sd": 1.3,
            "prior_mean": [0, 1.5],
            "prior_sd": [0.4, 2],
        }
        return cls(**fields, weights=[0.7, 0.3])
