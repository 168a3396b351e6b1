"""Which arm is best, and what choosing each is expected to lose, by quadrature.

With densities f, distribution functions F and higher values better::

    P(i is best) = integral of f_i(x) prod_{j != i} F_j(x)
    loss(i) = E[max_j x_j - x_i] = integral of F_i(x) (1 - prod_{j != i} F_j(x))

Both integrands are positive, so a tiny answer keeps its digits. Losses differ by the differences of the
means, so only the smallest is integrated.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from bayes_ppl.core.inputs import Array
from bayes_ppl.models.ab.ranking.densities import BetaDensities, Densities
from bayes_ppl.numerics import gauss_legendre

#: Smaller probabilities and losses are returned as zero.
SMALLEST = 1e-280
_TOLERANCE = 1e-10
#: Past this many terms, quadrature is quicker than the series for two rates.
_MOST_TERMS = 4000


class Ranking(NamedTuple):
    """Each arm's probability of being best and expected loss, with the estimated error of each."""

    prob_best: Array
    expected_loss: Array
    prob_best_error: Array
    expected_loss_error: Array


def _two_rates(a: float, c: float, b: float, d: float) -> tuple[Array, Array] | None:
    """Rank X ~ Beta(a, b) and Y ~ Beta(c, d) by a series of positive terms, if it ends soon enough.

    With t(j) = B(j + c, b + d) / (j B(j, b) B(c, d)), P(X < Y) = t(a) + t(a + 1) + ..., and the terms before
    add up to the rest. The loss of X is E[Y - X] P(X < Y) + a t(a) (1 / (a + b) + 1 / (c + d)).
    """
    peak = b * c / d
    sd = math.sqrt(peak * (1 + peak / b) * (1 + b / d))
    below, above = min(int(a), int(max(a - peak, 0) + 11 * sd)), int(max(peak - a, 0) + 14 * sd) + 50
    if not below or below + above > _MOST_TERMS or abs(peak - a) > 12 * sd:
        return None
    j = np.arange(-below, above) + a
    logs = np.zeros(len(j) + 1)
    np.log((j + c) * (j + b) / ((j + 1) * (j + (b + c + d)))).cumsum(out=logs[1:])
    terms = np.exp(logs - logs.max())
    ahead, behind = np.add.reduceat(terms, [0, below]).tolist()
    # Each tail that was cut off must be lost in rounding. Nothing lies before j = 0.
    if terms[-1] * (a + above) > 1e-14 * behind or (a > below and terms[0] * a > 1e-14 * ahead):
        return None
    total, gap = ahead + behind, (c * b - a * d) / ((a + b) * (c + d))
    overlap = a * float(terms[below]) * (1 / (a + b) + 1 / (c + d))
    found = np.array([[ahead, behind], [overlap + gap * behind, overlap - gap * ahead]]) / total
    return found[0], found[1]


def rank_arms(densities: Densities, lower_is_better: bool = False) -> Ranking:
    """Return the ranking of independent arms."""
    if isinstance(densities, BetaDensities) and len(densities.a) == 2:
        # The lower of two is best exactly where the other is the higher.
        order = slice(None, None, -1 if lower_is_better else 1)
        if found := _two_rates(*densities.a[order].tolist(), *densities.b[order].tolist()):
            return Ranking(*found, _TOLERANCE / 100 * found[0], _TOLERANCE * found[1])
    means = densities.means.tolist()
    leader = means.index(min(means) if lower_is_better else max(means))
    behind = -densities.gaps(leader) if lower_is_better else densities.gaps(leader)
    # Where means are infinite, even the leader may have an infinite loss.
    unbounded = means.count(math.inf) >= (len(means) if lower_is_better else 2)

    # Arms that lie wholly behind another take no part, which keeps the work linear in their number.
    reach = densities.reach()
    low, high = densities.centre + reach[:, 0], densities.centre + reach[:, -1]
    close = low <= min(high.tolist()) if lower_is_better else high >= max(low.tolist())
    if not all(close.tolist()):
        densities, reach, leader = densities.take(close), reach[close], int(close[:leader].sum())
    arms = len(reach)

    def integrands(starts: Array, widths: Array) -> Array:
        rows = np.empty((2 * arms + 1, len(starts), len(gauss_legendre.NODES)))
        density = densities.density(starts, widths)
        masses = density @ gauss_legendre.WEIGHTS
        scale = 1 / masses.sum(axis=1, keepdims=True)
        density, masses = np.multiply(density, scale[:, None], out=rows[:arms]), masses * scale
        # On a panel that is still too wide these may come out negative; it is then halved.
        worse = np.abs(gauss_legendre.running(density, masses, from_above=lower_is_better))
        np.multiply(density / (worse + 1e-300), worse.prod(axis=0), out=rows[arms:-1])
        # The chance that a rival is better than x: the first is, or else the second is, and so on.
        better = gauss_legendre.running(density, masses, from_above=not lower_is_better)
        rivals = [arm for arm in range(arms) if arm != leader]
        beaten = better[rivals.pop()] if rivals else 0.0
        for arm in rivals:
            beaten = better[arm] + worse[arm] * beaten
        stretch = 0.0 if unbounded else densities.stretch(starts + widths * gauss_legendre.NODES)
        rows[-1] = worse[leader] * beaten * stretch * widths
        return rows

    # The best of several varies less than any one does, so the leader's hump would only be halved later.
    hump = densities.centre[leader] + reach[leader, 4:6] / 2 if arms > 4 else ()
    edges = densities.edges(reach, *hump)
    totals, errors, _ = gauss_legendre.integrate(integrands, edges, _TOLERANCE, 1e-10 * SMALLEST)
    totals[totals < SMALLEST] = 0
    best, error = np.zeros((2, len(means)))
    best[close], error[close] = np.minimum(totals[arms:-1], 1), errors[arms:-1]
    loss = np.full(len(means), math.inf) if unbounded else behind + totals[-1]
    return Ranking(best, loss, error, np.full(len(means), errors[-1]))
