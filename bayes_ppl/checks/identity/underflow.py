"""Which failures of the identity are real.

Far out, a term such as ``log(exp(-rate * t))`` or ``log(1 - cdf)`` loses its digits and then becomes
``-inf``. Its error is a sawtooth whose teeth are too wide for the usual measure of rounding to see.
"""

from __future__ import annotations

import numpy as np

from bayes_ppl.checks.identity.residual import FAR, Baseline, Evaluation, Residuals, take
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values

#: Shares of the way to the bulk. Over 5% of it, a term that is about to underflow regains several digits.
_STEPS = np.geomspace(0.001, 0.05, 8)
_BISECTIONS = 16
#: A diagnosis starts from a few failing points; this many leave it a choice.
_ENOUGH = 16
#: Just before a term underflows, it is off by log 2. Just inside a real bound, the residual is as usual.
_RAGGED = 0.01
#: The error in a probability that is one less another: a few rounding steps.
_COIN = 1e-15


@np.errstate(all="ignore")
def failures(
    residuals: Residuals, baseline: Baseline, evaluated: Evaluation, centre: Values, *, every: bool = True
) -> Array:
    """Return where the identity fails, leaving out what underflow explains at points far from ``centre``.

    Without ``every``, only the clearest far failures are looked into once the bulk has plenty.
    """
    differs, mismatched = baseline.differs(evaluated), baseline.mismatched(evaluated)
    far = baseline.plausibility(evaluated) < -FAR
    if len(rows := np.flatnonzero((differs | mismatched) & np.isfinite(evaluated.model))):
        lost = _lost_in_coins(residuals, take(evaluated.points, rows))
        beyond = np.abs(evaluated.residual - baseline.residual) - baseline.tolerance(evaluated)
        differs[rows] &= beyond[rows] > lost
        mismatched[rows] &= ~(far[rows] & np.isinf(lost))
    if not every and (differs & ~far).sum() >= _ENOUGH:
        excess = np.where(differs & far, baseline.excess(evaluated.model, evaluated.claim), 0)
        differs &= ~far | (excess >= np.sort(excess)[-_ENOUGH])
    for failing, is_real in ((differs, _persists), (mismatched, _has_clean_edge)):
        if len(rows := np.flatnonzero(failing & far)):
            failing[rows] = is_real(_Rays(residuals, baseline, take(evaluated.points, rows), centre))
    return differs | mismatched


def _lost_in_coins(residuals: Residuals, points: Values) -> Array:
    """Return the rounding error in the log probabilities of claimed coins: each may be one less the other.

    A probability that has become 0 loses everything. That is an excuse only if the coin is given every
    continuous variable, as it may otherwise hide a mode in which they take other values.
    """
    claim, size = residuals.claim, len(next(iter(points.values())))
    continuous, lost = set(claim.names) - residuals.model.discrete, np.zeros(size)
    for name in residuals.model.discrete.intersection(claim.factors) - residuals.model.multivariate:
        factor, x = claim.given(name, points), points[name]
        if not factor.event_ndim:
            low, high = factor.support()
            coin = (low == 0) & (high == 1) & np.isin(x, (0, 1))
            error = np.where(coin, _COIN / np.exp(factor.logpdf(x)), 0)
            error = np.nan_to_num(error, posinf=np.inf if continuous.issubset(claim.parents(name)) else 0)
            lost += error.reshape(size, -1).sum(axis=1)
    return lost


class _Rays:
    """The lines from some points to ``centre``, along which only continuous variables move."""

    def __init__(self, residuals: Residuals, baseline: Baseline, points: Values, centre: Values) -> None:
        self._residuals, self._usual, self._points = residuals, baseline.residual, points
        self._ways = {n: centre[n] - x for n, x in points.items() if n not in residuals.model.discrete}
        self.size = len(next(iter(points.values())))

    def deviation(self, *shares: Array | float, rows: Array | slice = slice(None)) -> Array:
        """Return the residual less its usual value, in a row for each of the ``shares`` of the way."""
        points, ways = take(self._points, rows), take(self._ways, rows)
        moved = (
            {**points, **{n: points[n] + (way.T * share).T for n, way in ways.items()}} for share in shares
        )
        found = [np.subtract(*self._residuals.sides(batch)) for batch in self._residuals.batches(moved)]
        return (np.concatenate(found) - self._usual).reshape(len(shares), -1)


def _persists(rays: _Rays) -> Array:
    """A real fault changes steadily, and keeps its sign and most of its size, for some way in or out."""
    here, real = rays.deviation(0.0), np.zeros(rays.size, dtype=bool)
    for steps in (_STEPS, -_STEPS):
        if len(rows := np.flatnonzero(~real)):
            ratios = rays.deviation(*steps, rows=rows) / here[:, rows]
            changes = np.diff(ratios, axis=0, prepend=1)
            steady = (changes > -0.1).all(axis=0) | (changes < 0.1).all(axis=0)
            real[rows] = steady & (np.isfinite(ratios) & (ratios > 0.5)).all(axis=0)
    return real


def _has_clean_edge(rays: _Rays) -> Array:
    """Find where one side starts to rule points out, and see whether the residual is sound up to there."""
    outside, inside = np.zeros(rays.size), np.ones(rays.size)
    for _ in range(_BISECTIONS):
        middle = (outside + inside) / 2
        allowed = np.isfinite(rays.deviation(middle)[0])
        outside, inside = np.where(allowed, outside, middle), np.where(allowed, middle, inside)
    at_edge, at_centre = rays.deviation(inside, 1.0)
    return ~(np.abs(at_edge - at_centre) > _RAGGED)
