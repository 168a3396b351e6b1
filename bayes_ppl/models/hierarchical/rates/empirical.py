"""Empirical Bayes: the population fixed at an estimate, by moments or by marginal likelihood."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayes_ppl.core.inputs import Array
from bayes_ppl.models.hierarchical.pooling import PointFit
from bayes_ppl.models.hierarchical.rates.counts import Counts, Estimate
from bayes_ppl.numerics.trapezoid import climb


def point_fits(counts: Counts, pairs: Array) -> dict[str, PointFit]:
    """Return complete pooling and both empirical Bayes fits, for groups whose counts are ``pairs``."""
    events, trials = counts.k @ counts.repeats, counts.n @ counts.repeats
    pooled = events / trials if trials else np.nan
    if obstacle := counts.obstacle():
        moments = likelihood = np.nan, np.nan, f"has no solution: {obstacle}."
    else:
        moments, likelihood = counts.by_moments(pooled), _by_likelihood(counts, pooled)

    def fit(mean: float, size: float, remark: str) -> PointFit:
        found = counts.fit(mean, size, remark)
        return replace(found, theta=np.asarray(found.theta)[pairs])

    return {
        "complete_pooling": fit(pooled, np.inf, ""),
        "moment_matching": fit(*moments),
        "marginal_likelihood": fit(*likelihood),
    }


def _by_likelihood(counts: Counts, pooled: float) -> Estimate:
    """Scan the profile likelihood of the concentration, and climb its highest peak."""

    def profile(v: Array, place: Array, width: Array, precision: float) -> tuple[Array, Array, Array]:
        return climb(lambda rows, u: counts.log_likelihood(u, v[rows]), place, width, precision)

    v = np.arange(-np.log(counts.total) - 3, np.log(counts.total) + 10)
    place, width, height = profile(v, *counts.rough_peaks(v), 0.1)
    best = int(np.argmax(height))

    def near_best(points: Array) -> tuple[Array, Array, Array]:
        return profile(points, np.interp(points, v, place), np.interp(points, v, width), 3e-3)

    limit = counts.log_pooled()
    if best < len(v) - 1:
        top = climb(lambda _, points: near_best(points[0])[2][None], v[[best]], np.ones(1), 3e-3)[0]
        u, _, reached = near_best(top)
        if reached[0] > limit + 1e-9 * (1 + abs(limit)):
            return float(counts.link(u)[0][0]), np.exp(top[0]), ""
    return (
        pooled,
        np.inf,
        "gives complete pooling: no finite concentration fits as well as one shared rate.",
    )
