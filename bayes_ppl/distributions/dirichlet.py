"""The Dirichlet distribution, over the last axis."""

from __future__ import annotations

from typing import Any

import numpy as np

from bayes_ppl.core.distribution import Shape
from bayes_ppl.core.inputs import Array
from bayes_ppl.distributions.continuous import Beta
from bayes_ppl.distributions.multivariate import Multivariate
from bayes_ppl.numerics.special import log_gamma_density, log_standard_gamma


def _rest(parts: Array) -> Array:
    """Return, for each part, the sum of it and all later parts."""
    return np.flip(np.cumsum(np.flip(parts, -1), axis=-1), -1)


class Dirichlet(Multivariate):
    """Shares that sum to one, with concentrations ``alpha``. Each share alone is a Beta."""

    alpha: Array

    @property
    def shape(self) -> Shape:
        return self.alpha.shape

    def marginal(self) -> Beta:
        earlier = np.flip(_rest(np.flip(self.alpha, -1)), -1)
        none = np.zeros_like(self.alpha[..., :1])
        others = np.append(none, earlier[..., :-1], -1) + np.append(_rest(self.alpha)[..., 1:], none, -1)
        return Beta(self.alpha, others)

    @np.errstate(invalid="ignore")
    def logpdf(self, x: Any) -> Any:
        # Independent Gammas, given that their sum is 1.
        total = self.alpha.sum(axis=-1)
        value = log_gamma_density(x, self.alpha, total[..., None]).sum(-1) - log_gamma_density(
            1.0, total, total
        )
        return np.where(np.abs(np.sum(x, axis=-1) - 1) < 1e-9, value, -np.inf)[()]

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        logs = log_standard_gamma(rng, self.alpha, shape)
        weights = np.exp(logs - logs.max(axis=-1, keepdims=True))
        return weights / weights.sum(axis=-1, keepdims=True)

    @np.errstate(invalid="ignore")
    def uniforms(self, x: Array) -> Array:
        """Break the stick: each share of what is left is an independent Beta."""
        return Beta(self.alpha[..., :-1], _rest(self.alpha)[..., 1:]).cdf((x / _rest(x))[..., :-1])
