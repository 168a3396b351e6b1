"""An exact test that ranks are uniform, and its simultaneous band.

The number of ranks at or below each value is binomial. The test statistic is the smallest two-sided tail
among those counts, as in Säilynoja, Bürkner and Vehtari (2022), Statistics and Computing 32, 32. Its null
distribution comes from a recursion over the ranks, with no simulation.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from scipy import special

from bayes_ppl.core.inputs import Array

_LEAST_EXACT = 1e-9


def rank_counts(ranks: Array, draws: int) -> Array:
    """Return how many simulations gave each rank, with a row for each quantity."""
    return np.array([np.bincount(column, minlength=draws + 1) for column in ranks.T])


def p_values(counts: Array, exact_for: int = 200) -> Array:
    """Return the p-value of each row of ``counts``.

    It is exact down to 1e-9 for the ``exact_for`` most extreme rows, and otherwise an upper bound.
    """
    n, cells = int(counts[0].sum()), counts.shape[1]
    below, above = _tails(np.cumsum(counts, axis=1)[:, :-1], n, cells)
    smallest = np.minimum(below, above).min(axis=1)
    result = np.minimum(1, 2 * (cells - 1) * smallest)
    for row in np.argsort(smallest)[:exact_for]:
        if result[row] > _LEAST_EXACT:
            # The margin keeps the observed count, and its mirror image, outside the limits.
            result[row] = _leaves(_limits(n, cells, smallest[row] * (1 + 1e-9)), n)
    return result


@lru_cache(maxsize=16)
def band(n: int, cells: int, level: float) -> Array:
    """Return the narrowest limits on the cumulative counts that uniform ranks leave with chance ``level``."""
    low, high = level / (2 * cells), 0.5
    for _ in range(24):
        middle = np.sqrt(low * high)
        low, high = (middle, high) if _leaves(_limits(n, cells, middle), n) <= level else (low, middle)
    limits = np.append(_limits(n, cells, low), [[n], [n]], axis=1)
    limits.flags.writeable = False
    return limits


def _tails(count: Array, n: int, cells: int) -> tuple[Array, Array]:
    """Return the chance of at most and of at least ``count`` ranks up to each value but the last."""
    share = np.arange(1, cells) / cells
    return special.bdtr(count, n, share), special.bdtrc(count - 1, n, share)


def _limits(n: int, cells: int, tail: float) -> Array:
    """Return the least and greatest count at each value whose tails both exceed ``tail``."""
    low, high = np.full(cells - 1, -1), np.full(cells - 1, n)
    share = np.arange(1, cells) / cells
    for _ in range(n.bit_length() + 1):
        middle = (low + high + 1) // 2
        enough = special.bdtr(middle, n, share) > tail
        low, high = np.where(enough, low, middle), np.where(enough, middle, high)
    return np.array([high, n - high[::-1]])


def _leaves(limits: Array, n: int) -> float:
    """Return the chance that ``n`` uniform ranks leave ``limits``.

    Their counts are independent Poisson counts, given that these sum to ``n``.
    """
    rate = n / (limits.shape[1] + 1)
    steps = np.arange(int(rate + 12 * np.sqrt(rate) + 30))
    step = np.exp(special.xlogy(steps, rate) - rate - special.gammaln(steps + 1))
    chances, first = np.ones(1), 0
    for low, high in [*limits.T.tolist(), (n, n)]:
        chances = np.convolve(chances, step)[low - first : max(0, high - first + 1)]
        first = low
        if not chances.size:
            return 1.0
    total = np.exp(special.xlogy(n, n) - n - special.gammaln(n + 1))
    return float(np.clip(1 - chances[0] / total, 0, 1))


def error_bound(counts: Array, confidence: float = 0.95) -> Array:
    """Return, for each row, an upper confidence bound on the largest error of the ranks' CDF.

    Clopper and Pearson's one-sided limits at every rank suffice, as the largest error lies at one of them.
    """
    n, cells = counts[0].sum(), counts.shape[1]
    k, share = np.cumsum(counts, axis=1)[:, :-1], np.arange(1, cells) / cells
    seen, where = np.unique(k, return_inverse=True)
    upper = np.where(seen < n, special.betaincinv(seen + 1, np.maximum(n - seen, 1), confidence), 1)
    lower = np.where(seen > 0, special.betaincinv(np.maximum(seen, 1), n - seen + 1, 1 - confidence), 0)
    return np.maximum(upper[where] - share, share - lower[where]).max(axis=1)


def coverage(counts: Array, confidence: float) -> Array:
    """Return how often the central interval held the true value; a rank on its edge counts in part."""
    edges = np.linspace(0, 1, counts.shape[1] + 1)
    inside = np.diff(np.clip(edges, (1 - confidence) / 2, (1 + confidence) / 2)) * counts.shape[1]
    return counts @ inside / counts.sum(axis=1)
