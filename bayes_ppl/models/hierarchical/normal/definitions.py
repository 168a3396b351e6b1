"""What the Normal hierarchy reports, by formulas that share nothing with its solver."""

from __future__ import annotations

import math

import numpy as np
from scipy import special

from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values
from bayes_ppl.models.hierarchical.answers import Definitions


class EffectDefinitions(Definitions):
    """``estimates`` with known standard ``errors``; NaN and infinite in a group without data."""

    def __init__(self, estimates: Array, errors: Array) -> None:
        self.raw, self.errors = estimates, errors
        self.design = {"error": float(errors.min())}
        # Differences from the most precise estimate keep their digits under any offset.
        self._anchor, seen = estimates[np.argmin(errors)], ~np.isnan(estimates)
        self._gaps, self._errors = estimates[seen] - self._anchor, errors[seen]

    def weight(self, mean: float, spread: float) -> Array:
        return 1 / (1 + (spread / self.errors) ** 2)

    def drawn_weight(self, values: Values, groups: Array) -> Array:
        return 1 / (1 + (values["spread"][:, None] / self.errors[groups]) ** 2)

    def _mean_gap(self, spread: float) -> float:
        return np.average(self._gaps, weights=1 / (self._errors**2 + spread**2))

    def pooled(self) -> float:
        return self._anchor + self._mean_gap(0.0)

    def by_moments(self) -> tuple[float, float]:
        if len(self._gaps) < 2:
            return np.nan, np.nan
        # Cochran's Q has expectation J - 1 + spread^2 sum w (1 - w / W).
        w = np.sort(self._errors**-2)
        others = np.append(w.sum() - w[:-1], w[:-1].sum())
        cochran = np.sum(((self._gaps - self._mean_gap(0.0)) / self._errors) ** 2)
        spread = math.sqrt(max(cochran - (len(w) - 1), 0) / (w @ (others / w.sum())))
        return self._anchor + self._mean_gap(spread), spread

    def log_likelihood(self, mean: float, spread: float) -> float:
        sds = np.hypot(self._errors, spread)
        terms = np.log(sds / self._errors) + ((self._gaps - (mean - self._anchor)) / sds) ** 2 / 2
        return -float(terms.sum()) if len(sds) > 1 else np.nan

    def new_group(self, values: Values, rng: np.random.Generator) -> Array:
        return rng.normal(values["mu"], values["spread"])

    def observe(self, theta: Array, values: Values, rng: np.random.Generator) -> Array:
        return rng.normal(theta, self.design["error"])


class MeanDefinitions(EffectDefinitions):
    """Rows ``x``, each with the label of one of the groups called ``names``."""

    def __init__(self, x: Array, labels: Array, names: tuple[str, ...]) -> None:
        rows: dict[str, list[float]] = {name: [] for name in names}
        for label, value in zip(labels, (x - x[0]).tolist(), strict=True):
            rows[label].append(value)
        means = [math.fsum(each) / len(each) for each in rows.values()]
        squares = math.fsum(
            (value - mean) ** 2 for each, mean in zip(rows.values(), means, strict=True) for value in each
        )
        self._sizes = np.array([len(each) for each in rows.values()])
        super().__init__(x[0] + np.array(means), np.sqrt(squares / (len(x) - len(names)) / self._sizes))
        self.design = {"rows": 3}

    def drawn_weight(self, values: Values, groups: Array) -> Array:
        variances = values["noise_sd"][:, None] ** 2 / self._sizes[groups]
        return variances / (variances + values["spread"][:, None] ** 2)

    def observe(self, theta: Array, values: Values, rng: np.random.Generator) -> Array:
        return rng.normal(theta, values["noise_sd"], (3, len(theta))).mean(axis=0)


def ratio_estimates(cells: Array, odds: bool, correction: float | None, about: Array | None) -> Array:
    """Return the log ratios of tables ``a`` of ``n`` against ``c`` of ``m``, and their standard errors."""
    seen = (cells[1] * cells[3] * (cells[0] + cells[2]) > 0) & ~(
        odds & (cells[::2] == cells[1::2]).all(axis=0)
    )
    a, n, c, m = cells[:, seen]
    if about is None:
        a, b, c, d = np.array([a, n - a, c, m - c]) + (correction or 0) * (a * c * (n - a) * (m - c) == 0)
        estimates = np.log(a * d / (b * c) if odds else a * (c + d) / (c * (a + b)))
        variances = 1 / a + 1 / c + (1 / b + 1 / d if odds else -1 / (a + b) - 1 / (c + d))
    else:
        # One step of Fisher scoring, from the log ratios ``about`` and the controls' best risks there.
        low = np.full(len(a), -200.0)
        high = 200.0 if odds else -np.maximum(about, 0)
        inverse = special.expit if odds else np.exp
        for _ in range(64):
            middle = (low + high) / 2
            p, q = inverse(middle + about), inverse(middle)
            rising = (a - n * p) * (1 if odds else 1 - q) + (c - m * q) * (1 if odds else 1 - p) > 0
            low, high = np.where(rising, middle, low), np.where(rising, high, middle)
        treated, control = (n * p * (1 - p), m * q * (1 - q)) if odds else (n * p, m * q)
        steps = (a - n * p) / treated - (c - m * q) / control
        rests = (1, 1) if odds else (np.maximum(1 - p, 0.5 / (n + 1)), np.maximum(1 - q, 0.5 / (m + 1)))
        information = 1 / (rests[0] / treated + rests[1] / control)
        estimates = about.mean(axis=0) + np.average(steps, axis=0, weights=information)
        variances = 1 / information.mean(axis=0)
    result = np.array([np.full(len(seen), np.nan), np.full(len(seen), np.inf)])
    result[:, seen] = estimates, np.sqrt(variances)
    return result
