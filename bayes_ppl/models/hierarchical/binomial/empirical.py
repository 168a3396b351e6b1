"""Empirical Bayes: the population fixed at an estimate, by moments or by marginal likelihood."""

from __future__ import annotations

import numpy as np
from scipy import special

from bayes_ppl.core.inputs import Array
from bayes_ppl.models.hierarchical.binomial.likelihood import GroupCounts
from bayes_ppl.models.hierarchical.binomial.population import rough_peaks
from bayes_ppl.models.hierarchical.pooling import PointFit, pools_completely
from bayes_ppl.numerics.trapezoid import climb

#: A population mean, a concentration, and a remark if the concentration is infinite or NaN.
type _Estimate = tuple[float, float, str]


def point_fits(counts: GroupCounts, pairs: Array) -> dict[str, PointFit]:
    """Return complete pooling and both empirical Bayes fits, for groups whose counts are ``pairs``."""
    successes, trials = counts.k @ counts.repeats, counts.n @ counts.repeats
    pooled = successes / trials if trials else np.nan
    if obstacle := _obstacle(counts):
        moments = likelihood = np.nan, np.nan, f"has no solution: {obstacle}."
    else:
        moments, likelihood = _by_moments(counts, pooled), _by_likelihood(counts, pooled)

    def fit(mean: float, size: float, remark: str) -> PointFit:
        theta = mean / (1 + counts.n / size) + counts.k / (size + counts.n)
        return PointFit(float(mean), float(np.sqrt(mean * (1 - mean) / (size + 1))), theta[pairs], remark)

    return {
        "complete_pooling": fit(pooled, np.inf, ""),
        "moment_matching": fit(*moments),
        "marginal_likelihood": fit(*likelihood),
    }


def _obstacle(counts: GroupCounts) -> str:
    if counts.repeats[counts.n > 0].sum() < 2:
        return "it needs two groups with trials"
    if not np.any((counts.k > 0) & (counts.f > 0)):
        return "no group has both a success and a failure, so no Beta population fits best"
    return ""


def _by_moments(counts: GroupCounts, pooled: float) -> _Estimate:
    """Solve ``sum n (k/n - p)^2 = p (1 - p) (J - 1 + room / (K + 1))``, which allows for Binomial noise."""
    tried = counts[counts.n > 0]
    total, noise = tried.n @ tried.repeats, tried.repeats.sum() - 1
    scatter = (np.square(tried.k - tried.n * pooled) / tried.n) @ tried.repeats / (pooled * (1 - pooled))
    room = (tried.n * (total - tried.n)) @ tried.repeats / total - noise
    if scatter <= noise:
        return pooled, np.inf, pools_completely("raw rates", scatter / noise, "sampling noise alone")
    if scatter - noise >= room:
        return np.nan, np.nan, "has no solution: the raw rates vary more than any Beta population allows."
    return pooled, room / (scatter - noise) - 1, ""


def _by_likelihood(counts: GroupCounts, pooled: float) -> _Estimate:
    """Scan the profile likelihood of the concentration, and climb its highest peak."""

    def profile(v: Array, place: Array, width: Array, precision: float) -> tuple[Array, Array, Array]:
        return climb(lambda rows, u: counts.log_likelihood(u, v[rows]), place, width, precision)

    total = float(counts.n @ counts.repeats)
    v = np.arange(-np.log(total) - 3, np.log(total) + 10)
    place, width, height = profile(v, *rough_peaks(counts, v), 0.1)
    best = int(np.argmax(height))

    def near_best(points: Array) -> tuple[Array, Array, Array]:
        return profile(points, np.interp(points, v, place), np.interp(points, v, width), 3e-3)

    limit = counts.log_pooled(pooled, counts.f @ counts.repeats / total)
    if best < len(v) - 1:
        top = climb(lambda _, points: near_best(points[0])[2][None], v[[best]], np.ones(1), 3e-3)[0]
        u, _, reached = near_best(top)
        if reached[0] > limit + 1e-9 * (1 + abs(limit)):
            return special.expit(u[0]), np.exp(top[0]), ""
    return (
        pooled,
        np.inf,
        "lands on complete pooling: no finite concentration fits as well as one shared rate.",
    )
