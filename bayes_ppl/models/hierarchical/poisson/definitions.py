"""What the Gamma-Poisson hierarchy reports, by formulas that share nothing with its solver."""

from __future__ import annotations

import numpy as np

from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values
from bayes_ppl.models.hierarchical.answers import Definitions
from bayes_ppl.models.hierarchical.binomial.definitions import log_urn


class EventDefinitions(Definitions):
    """``k`` events in ``exposure``. A Gamma of mean m and sd s has the shape (m / s)^2."""

    def __init__(self, k: Array, exposure: Array) -> None:
        self.k, self.exposure = k, exposure
        self.raw = np.divide(k, exposure, out=np.full(len(k), np.nan), where=exposure > 0)
        self.design = {"exposure": float(exposure.mean())}
        self.rounding = 1e-13 * k.sum()
        self._can_fit = np.count_nonzero(exposure) > 1 and k.any()

    def weight(self, mean: float, spread: float) -> Array:
        return 1 / (1 + self.exposure * (spread and spread**2 / mean))

    def drawn_weight(self, values: Values, groups: Array) -> Array:
        scale = values["population_mean"] * values["relative_spread"] ** 2
        return 1 / (1 + scale[:, None] * self.exposure[groups])

    def pooled(self) -> float:
        return self.k.sum() / self.exposure.sum()

    def by_moments(self) -> tuple[float, float]:
        if not self._can_fit:
            return np.nan, np.nan
        size, raw, mean = self.exposure[self.exposure > 0], self.raw[self.exposure > 0], self.pooled()
        # The weighted scatter has expectation sum (1 - E / total) (m + E spread^2).
        excess = size @ (raw - mean) ** 2 - (len(size) - 1) * mean
        return mean, np.sqrt(max(excess, 0) / (size @ (size.sum() - size) / size.sum()))

    def log_likelihood(self, mean: float, spread: float) -> float:
        if not self._can_fit:
            return np.nan
        if not mean > 0:
            return -np.inf
        # Rates are in units of the pooled one, which keeps the constant that is left out small.
        step, expected = (spread / mean) ** 2, mean * self.exposure
        none = (1 / step + self.k) @ np.log1p(step * expected) if step else expected.sum()
        return log_urn(1.0, step, self.k) + self.k.sum() * np.log(mean / self.pooled()) - none

    def new_group(self, values: Values, rng: np.random.Generator) -> Array:
        variance = values["relative_spread"] ** 2
        return rng.gamma(1 / variance, values["population_mean"] * variance)

    def observe(self, theta: Array, values: Values, rng: np.random.Generator) -> Array:
        return rng.poisson(theta * self.design["exposure"])
