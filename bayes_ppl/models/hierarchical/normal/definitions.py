"""What the Normal hierarchy reports, by formulas that share nothing with its solver."""

from __future__ import annotations

import math

import numpy as np

from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values
from bayes_ppl.models.hierarchical.answers import Definitions


class EffectDefinitions(Definitions):
    """``estimates`` with known standard ``errors``."""

    def __init__(self, estimates: Array, errors: Array) -> None:
        self.raw, self.errors = estimates, errors
        self.design = {"error": float(errors.min())}
        # Differences from the most precise estimate keep their digits under any offset.
        self._anchor = estimates[np.argmin(errors)]
        self._gaps = estimates - self._anchor

    def weight(self, mean: float, spread: float) -> Array:
        return self.errors**2 / (self.errors**2 + spread**2)

    def drawn_weight(self, values: Values, groups: Array) -> Array:
        return 1 / (1 + (values["spread"][:, None] / self.errors[groups]) ** 2)

    def _mean_gap(self, spread: float) -> float:
        return np.average(self._gaps, weights=1 / (self.errors**2 + spread**2))

    def pooled(self) -> float:
        return self._anchor + self._mean_gap(0.0)

    def by_moments(self) -> tuple[float, float]:
        if len(self.raw) < 2:
            return np.nan, np.nan
        # Cochran's Q has expectation J - 1 + spread^2 sum w (1 - w / W).
        w = np.sort(self.errors**-2)
        others = np.append(w.sum() - w[:-1], w[:-1].sum())
        cochran = np.sum(((self._gaps - self._mean_gap(0.0)) / self.errors) ** 2)
        spread = math.sqrt(max(cochran - (len(w) - 1), 0) / (w @ (others / w.sum())))
        return self._anchor + self._mean_gap(spread), spread

    def log_likelihood(self, mean: float, spread: float) -> float:
        sds = np.hypot(self.errors, spread)
        terms = np.log(sds / self.errors) + ((self.raw - mean) / sds) ** 2 / 2
        return -float(terms.sum()) if len(sds) > 1 else np.nan

    def new_group(self, values: Values, rng: np.random.Generator) -> Array:
        return rng.normal(values["mu"], values["spread"])

    def observe(self, theta: Array, rng: np.random.Generator) -> Array:
        return rng.normal(theta, self.design["error"])
