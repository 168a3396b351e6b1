"""Censored waiting times under a Weibull in each arm, to see whether the exponential's answer survives."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import special

from bayes_ppl.core.inputs import Array
from bayes_ppl.numerics.roots import find_root

#: Shapes are sought between the reciprocal of this and this.
_MOST_SHAPE = 100.0


class Fit(NamedTuple):
    """Maximum-likelihood estimates, each with its large-sample variance."""

    log_shape: float
    log_shape_variance: float
    log_mean: float
    log_mean_variance: float


def fit(times: Array, events: Array) -> Fit:
    """Fit the survival ``exp(-rate * t ** shape)`` to ``times`` above 0, some of which are ``events``."""
    logs, count = np.log(times), events.sum()
    top = logs.max()
    logs = logs - top

    def score(log_shape: Array) -> Array:
        weights = np.exp(np.exp(log_shape) * logs)
        return weights @ logs / weights.sum() - np.exp(-log_shape) - events @ logs / count

    end = np.log(_MOST_SHAPE)
    shape = float(np.exp(find_root(score, -end, end, 1e-8))) if score(end) > 0 else _MOST_SHAPE
    weights = np.exp(shape * logs)
    centre = weights @ logs / weights.sum()
    # Measured from the weighted centre of the log times, the shape and the log rate are uncorrelated.
    variance = 1 / (count * (1 + shape**2 * (weights @ np.square(logs - centre)) / weights.sum()))
    log_scale = np.log(weights.sum() / count) / shape
    slope = centre - log_scale - special.digamma(1 + 1 / shape) / shape
    log_mean = top + log_scale + special.gammaln(1 + 1 / shape)
    return Fit(np.log(shape), variance, log_mean, 1 / (count * shape**2) + slope**2 * variance)
