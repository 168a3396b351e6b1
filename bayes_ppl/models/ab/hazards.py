"""The shape of the hazard of censored times, to see whether the exponential's answer survives it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import special

from bayes_ppl.core.inputs import Array
from bayes_ppl.numerics.roots import find_root

#: Shapes are sought between the reciprocal of this and this.
_MOST_SHAPE = 100.0
#: Two arms' Weibull shapes are taken to differ past this z-score, which chance passes one time in five.
_SHAPES_DIFFER = 1.28
#: Kolmogorov's statistic passes this by chance one time in twenty.
_CURVES_DIFFER = 1.36
#: An arm whose curve is surely this near the exponential's is taken to stay exponential.
_NEAR = 0.075
#: Under hazards of unlike shape, those still waiting may last this many times as long as they were watched.
_REACH = 10.0
_GRID = np.linspace(0, 1, 101)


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


def weibull_doubt(shorter: Fit, longer: Fit, threshold: float) -> str | None:
    """Return why the arm that seems ``longer`` may not be, if its lead fails under unlike Weibull shapes."""
    apart = (longer.log_shape - shorter.log_shape) ** 2
    error = np.sqrt(longer.log_mean_variance + shorter.log_mean_variance)
    ahead = special.ndtr((longer.log_mean - shorter.log_mean) / error)
    if ahead < threshold and apart > _SHAPES_DIFFER**2 * (
        longer.log_shape_variance + shorter.log_shape_variance
    ):
        return f"Under a Weibull in each arm, the lead holds with probability about {ahead:.2f}."
    return None


def _time_on_test(times: Array, events: Array) -> tuple[Array, float]:
    """Return the share of events by each share of all time watched, and the share that outlasts the watch.

    The first is the diagonal for exponential times, however censored. The second is Kaplan and Meier's.
    """
    distinct, place, leaving = np.unique(times, return_inverse=True, return_counts=True)
    at_risk, ended = leaving[::-1].cumsum()[::-1], np.bincount(place, events)
    watched = np.append(0, np.cumsum(at_risk * np.diff(distinct, prepend=0)))
    curve = np.interp(_GRID, watched / watched[-1], np.append(0, ended.cumsum()) / ended.sum())
    return curve, float(np.prod(1 - ended / at_risk))


def tail_doubt(shorter: tuple[Array, Array], longer: tuple[Array, Array]) -> str | None:
    """Return why the arm that seems ``shorter`` may not be, if a tail that nobody watched could decide.

    Each arm is its times and events. Hazards of one shape are taken to stay alike after watching ends.
    """
    (curve, waiting), (other, _) = _time_on_test(*shorter), _time_on_test(*longer)
    (time, count), (other_time, other_count) = np.sum(shorter, axis=1), np.sum(longer, axis=1)
    alike = np.abs(curve - other).max() <= _CURVES_DIFFER * np.sqrt(1 / count + 1 / other_count)
    exponential = np.abs(curve - _GRID).max() + count**-0.5 < _NEAR
    if alike or exponential or time / count + waiting * _REACH * shorter[0].max() < other_time / other_count:
        return None
    return (
        f"In the arm that seems shorter, {100 * waiting:.2g}% outlast the watch, and how long they last "
        "could reverse the answer. Watch for longer, or give ABTest the share of events by a fixed time."
    )
