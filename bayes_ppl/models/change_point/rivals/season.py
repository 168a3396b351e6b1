"""A season of known length, fitted beside a level that may step or drift."""

from __future__ import annotations

import numpy as np

from bayes_ppl.core.inputs import Array

#: Rounds of fitting the level and the season in turn; more hardly move either.
_ROUNDS = 5


def without_season(values: Array, season: int, weights: Array | None) -> Array:
    """Return ``values`` less an effect for each phase of the ``season``, whose mean is 0.

    The level beside it is a running median, which keeps a step sharp, and outliers are clipped. An effect
    that is fitted to c points takes 1 / c of their noise with it, which would make any shift look surer than
    it is, so the distances from the level are stretched to make that good.
    """
    from scipy import ndimage

    rows = np.flatnonzero(~np.isnan(values))
    phase, x = rows % season, values[rows]
    weights = np.ones(x.size) if weights is None else weights[rows]
    totals, width = np.bincount(phase, weights, season), season * -(-12 // season)
    whole = np.interp(np.arange(values.size), rows, x)
    drift = np.median(whole[season:] - whole[:-season]) / season * rows
    level = ndimage.uniform_filter1d(np.interp(np.arange(values.size), rows, x - drift), season)[rows]
    x, effects = x - drift, np.zeros(season)
    for _ in range(_ROUNDS):
        left = (x - level - effects[phase]) * np.sqrt(weights)
        limit = 3 * np.quantile(np.abs(left), 0.8)
        effects += np.bincount(phase, np.clip(left, -limit, limit) * np.sqrt(weights), season) / totals
        effects -= effects.mean()
        level = ndimage.median_filter(x - effects[phase], width | 1, mode="reflect")
    adjusted = values.copy()
    adjusted[rows] = drift + level + (x - level - effects[phase]) / np.sqrt(1 - weights / totals[phase])
    return adjusted
