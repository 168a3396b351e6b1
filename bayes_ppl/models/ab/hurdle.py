"""An amount that is often exactly zero."""

from __future__ import annotations

from typing import Any

import numpy as np

from bayes_ppl.core.distribution import Distribution, NonNegative, Shape
from bayes_ppl.core.inputs import Array


class Hurdle(NonNegative):
    """With probability ``chance`` the positive ``amount``, and otherwise 0.

    ``logpdf`` is a log probability at 0, and a log density elsewhere.
    """

    chance: Any
    amount: Distribution

    @property
    def shape(self) -> Shape:
        return np.broadcast_shapes(np.shape(self.chance), self.amount.shape)

    @np.errstate(divide="ignore")
    def logpdf(self, x: Any) -> Any:
        return np.where(np.equal(x, 0), np.log1p(-self.chance), np.log(self.chance) + self.amount.logpdf(x))[
            ()
        ]

    def cdf(self, x: Any) -> Any:
        return np.where(np.less(x, 0), 0.0, 1 - self.chance * self.amount.sf(x))[()]

    def cdf_below(self, x: Array) -> Array:
        return np.where(np.less_equal(x, 0), 0.0, self.cdf(x))

    def ppf(self, q: Any) -> Any:
        return self.amount.ppf(np.maximum(1 - np.subtract(1, q) / self.chance, 0))

    def mean(self) -> Any:
        return self.chance * self.amount.mean()

    def var(self) -> Any:
        return self.chance * (self.amount.var() + (1 - self.chance) * self.amount.mean() ** 2)

    def mode(self) -> Any:
        return np.zeros(self.shape)[()]

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        return np.where(rng.random(shape) < self.chance, self.amount.draw(rng, shape), 0.0)
