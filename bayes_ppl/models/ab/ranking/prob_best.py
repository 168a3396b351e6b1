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
from bayes_ppl.models.ab.ranking.densities import Densities
from bayes_ppl.numerics import gauss_legendre

#: Smaller probabilities and losses are returned as zero.
SMALLEST = 1e-280
_TOLERANCE = 1e-10


class Ranking(NamedTuple):
    """Each arm's probability of being best and expected loss, with the estimated error of each."""

    prob_best: Array
    expected_loss: Array
    prob_best_error: Array
    expected_loss_error: Array


def rank_arms(densities: Densities, lower_is_better: bool = False) -> Ranking:
    """Return the ranking of independent arms."""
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
        density = np.divide(
            density, (density @ gauss_legendre.WEIGHTS).sum(axis=1)[:, None, None], out=rows[:arms]
        )
        masses = density @ gauss_legendre.WEIGHTS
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

    totals, errors, _ = gauss_legendre.integrate(
        integrands, densities.edges(reach), _TOLERANCE, 1e-10 * SMALLEST
    )
    totals[totals < SMALLEST] = 0
    best, error = np.zeros((2, len(means)))
    best[close], error[close] = np.minimum(totals[arms:-1], 1), errors[arms:-1]
    loss = np.full(len(means), math.inf) if unbounded else behind + totals[-1]
    return Ranking(best, loss, error, np.full(len(means), errors[-1]))
