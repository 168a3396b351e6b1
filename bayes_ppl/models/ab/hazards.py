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
#: By the end of watching, the arm that seems shorter must have fewer still waiting, by this z-score.
_FEWER_WAITING = 1.96
#: A sample may hold no time from a long tail, so this many more than were seen are taken to be waiting.
_UNSEEN = 2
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


def _stays_shorter(shorter: tuple[Array, Array], longer: tuple[Array, Array]) -> bool:
    """Return whether the hazards seem proportional, and plainly fewer of ``shorter`` are censored.

    The first is Lin, Wei and Ying's test, on the running score of Cox's model; the second uses Greenwood's
    variance of the Kaplan-Meier estimate.
    """
    arms, times = (shorter, longer), np.unique(np.concatenate([shorter[0], longer[0]]))
    at_risk = np.array([len(x) - np.searchsorted(np.sort(x), times) for x, _ in arms], dtype=float)
    ended = np.array([np.bincount(np.searchsorted(times, x), events, len(times)) for x, events in arms])
    at_risk, ended = (table[:, at_risk.all(axis=0)] for table in (at_risk, ended))
    # Mantel and Haenszel's hazard ratio is one of these over the other.
    hazards = (ended * at_risk[::-1] / at_risk.sum(axis=0)).sum(axis=1, keepdims=True) + 0.5
    share, both = (hazards * at_risk)[0] / (hazards * at_risk).sum(axis=0), ended.sum(axis=0)
    score, information = np.cumsum(ended[0] - both * share), np.cumsum(both * share * (1 - share))
    bridge = np.abs(score * information[-1] - score[-1] * information).max()
    waiting = np.prod(1 - ended / at_risk, axis=1)
    variance = waiting**2 @ np.sum(ended / at_risk / np.maximum(at_risk - ended, 1), axis=1)
    fewer = waiting[1] - waiting[0] > _FEWER_WAITING * np.sqrt(variance)
    return bool(fewer and bridge <= _CURVES_DIFFER * information[-1] ** 1.5)


def tail_doubt(shorter: tuple[Array, Array], longer: tuple[Array, Array]) -> str | None:
    """Return why the arm that seems ``shorter`` may not be, if a tail that nobody watched could decide.

    Each arm is its times and events. Hazards that were proportional are taken to stay so.
    """
    curve, waiting = _time_on_test(*shorter)
    (time, count), (other_time, other_count) = np.sum(shorter, axis=1), np.sum(longer, axis=1)
    exponential = np.abs(curve - _GRID).max() + count**-0.5 < _NEAR
    tail = (waiting + _UNSEEN / len(shorter[0])) * _REACH * shorter[0].max()
    if exponential or time / count + tail < other_time / other_count or _stays_shorter(shorter, longer):
        return None
    return (
        f"In the arm that seems shorter, {100 * waiting:.2g}% are censored, and a few long times "
        "could reverse the answer. Follow up for longer, or give ABTest the share of events by a fixed time."
    )
