"""The ranking of thousands of simulated tests at once."""

from __future__ import annotations

import numpy as np

from bayes_ppl.core.inputs import Array
from bayes_ppl.models.ab.ranking.densities import BetaDensities
from bayes_ppl.numerics import gauss_legendre
from bayes_ppl.numerics.arrays import slices

_TOLERANCE = 1e-6
_BLOCK = 1 << 16


def rank_arms_batch(a: Array, b: Array, lower_is_better: bool) -> tuple[Array, Array]:
    """Return ``prob_best`` and ``expected_loss``, to 1e-6, of (tests, arms) rates that are Beta(a, b).

    Tests that share a design reach few distinct posteriors, so each is tabulated once, on common nodes.
    """
    if lower_is_better:
        a, b = b, a
    distinct, which = np.unique(a + 1j * b, return_inverse=True)
    densities = BetaDensities(distinct.real, distinct.imag)
    reach = densities.reach()
    edges = densities.edges(reach)
    # Past the ends that stand for six standard deviations lies too little to matter here.
    first = np.searchsorted(edges, np.min(densities.centre + reach[:, 3]), side="right") - 1
    last = np.searchsorted(edges, np.max(densities.centre + reach[:, 6]))
    density = np.empty(0)

    def tabulate(starts: Array, widths: Array) -> Array:
        nonlocal density
        density = densities.density(starts, widths)
        return density

    totals, _, edges = gauss_legendre.integrate(tabulate, edges[first : last + 1], _TOLERANCE, 0)
    density /= totals[:, None, None]
    below = gauss_legendre.running(density, density @ gauss_legendre.WEIGHTS).reshape(len(distinct), -1)
    mass = (density * gauss_legendre.WEIGHTS).reshape(len(distinct), -1)
    rates = densities.value(edges[:-1, None] + np.diff(edges)[:, None] * gauss_legendre.NODES).ravel()
    below = np.abs(below) + 1e-30
    hazard = mass / below

    best, highest = np.empty(a.shape), np.empty(len(a))
    for tests in slices(len(a), a.shape[1] * len(rates), _BLOCK):
        arms = which[tests].T
        wins = hazard[arms] * below[arms].prod(axis=0)
        best[tests], highest[tests] = wins.sum(axis=2).T, wins.sum(axis=0) @ rates
    return best, np.maximum(highest[:, None] - a / (a + b), 0)
