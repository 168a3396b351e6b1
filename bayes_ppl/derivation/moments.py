"""Means and variances over weighted nodes, which are infinite where the tail says so."""

from __future__ import annotations

from typing import Any

import numpy as np

from bayes_ppl.core.inputs import Array

#: The tail begins at the first probability. Nodes must reach the second for its trend to be judged.
_TAIL, _DEEP = 1e-4, 1e-8
#: Values have levelled off if the largest are this many times as probable as all that is beyond the nodes.
_LEVELLED = 100
#: That is not trusted of values this large, where it may be an overflow that ends the density.
_HUGE = 1e60
#: A tail is looked into if nodes with under this share of the greatest weight add much to the mean.
_FAINT = 1e-5
#: If the far half of the tail adds at least this share of what the near half does, the sum diverges.
_DIVERGES = 0.3
#: Stands for the mass beyond nodes that rounding has cut short, whose end shows no levelling off.
CUT_SHORT = 1.0
#: It thins their far half, of which the first share will do if the near half grows by the second power.
_THINNED, _NEARLY_DIVERGES = 0.03, 0.92
#: A heavy tail's values grow by at least this power of one over their probability, in three of its quarters.
_GROWS = 0.3
#: Values that floating point cannot hold are left out if their probability is below this.
_NEGLIGIBLE = 1e-7
#: A constant that is computed, such as a correlation matrix's diagonal, varies by so many roundings.
_ROUNDINGS = 16


def _rest(weights: Array, excess: Array, beyond: float) -> float:
    """Return what the nodes leave out of the mean of a positive ``excess``, by the trend of its tail."""
    order = np.argsort(-excess)[: np.count_nonzero((excess > 0) & (weights > 0))]
    survival, terms = np.cumsum(weights[order]), (weights * excess)[order]
    if not len(order):
        return 0.0
    end = survival[np.searchsorted(-excess[order], -excess[order[0]] / 2) - 1]
    if end > _DEEP or (end > _LEVELLED * beyond and excess[order[0]] < _HUGE):
        return 0.0
    far = survival < np.sqrt(end * _TAIL)
    outer, inner = terms[far].sum(), terms[~far & (survival < _TAIL)].sum()
    # A tail grows all along, where a rare event gives one step.
    marks = np.linspace(np.log(_TAIL), np.log(end), 5)
    growth = -np.diff(np.interp(marks, np.log(survival), np.log(excess[order]))) / np.diff(marks)
    if not inner or np.count_nonzero(growth > _GROWS) < 3:
        return 0.0
    thinned = beyond == CUT_SHORT and growth[:2].mean() > _NEARLY_DIVERGES
    return np.inf if outer >= (_THINNED if thinned else _DIVERGES) * inner else outer**2 / (inner - outer)


def expectation(weights: Array, values: Array, beyond: float) -> Any:
    """Return the weighted mean along the first axis. About ``beyond`` of the mass is past the nodes."""
    flat = values.reshape(len(values), -1).astype(float)
    if not weights.all():
        flat, weights = flat[weights > 0], weights[weights > 0]
    anchor = np.nan_to_num(flat[np.argmax(weights)], posinf=0, neginf=0)
    flat -= anchor
    mean = weights @ flat
    if beyond:
        faint = np.where(weights < _FAINT * weights.max(), weights, 0)
        for i in np.flatnonzero(faint @ np.abs(flat) > _TAIL * (weights @ np.abs(flat))):
            mean[i] += _rest(weights, flat[:, i], beyond) - _rest(weights, -flat[:, i], beyond)
    return (anchor + mean).reshape(values.shape[1:])[()]


def moments(weights: Array, means: Array, variances: Any = 0.0, *, beyond: float = _DEEP) -> tuple[Any, Any]:
    """Return the mean and variance of a mixture, from those of its components."""
    with np.errstate(all="ignore"):
        mean = expectation(weights, means, beyond)
        variance = expectation(weights, variances + np.square(means - mean), beyond)
    return mean, np.where(np.isnan(variance), np.inf, variance)[()]


def known_moments(weights: Array, values: Array, beyond: float = _DEEP) -> tuple[Any, Any]:
    """Return the moments of values that may have overflowed. If many did, the mean is not known."""
    lost = ~np.isfinite(values)
    shares = np.tensordot(weights, lost, 1)
    overflowed = shares > _NEGLIGIBLE
    values = np.where(lost & ~overflowed, values[np.argmax(weights)], values)
    mean, variance = moments(weights, values, beyond=beyond and beyond + shares.max(initial=0))
    return np.where(overflowed, np.nan, mean)[()], variance


def in_sds(values: Array, mean: Any, variance: Any) -> Array:
    """Return how many sds each value is from the mean; 0 where that is undefined, or only rounding."""
    scores = np.nan_to_num((values - mean) / np.sqrt(variance), posinf=0, neginf=0)
    return np.where(np.abs(values - mean) > _ROUNDINGS * np.spacing(np.abs(mean)), scores, 0)
