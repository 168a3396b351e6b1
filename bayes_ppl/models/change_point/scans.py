"""Classical scans for one change in the mean, as baselines, and statistics for predictive checks."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayes_ppl.core import inputs
from bayes_ppl.core.inputs import Array, InputError, Seed
from bayes_ppl.models.change_point.segments import Stats

#: The most points times permutations that ``t_scan`` takes on: about a minute's work.
MOST_SHUFFLED = 2_000_000_000


@dataclass(frozen=True)
class Scan:
    """The best split that a scan found, and the p-value of no change, which allows for the search."""

    method: str
    change_index: int
    statistic: float
    p_value: float


def cusum(x: ArrayLike) -> Scan:
    """Return the split where the cumulative sum of deviations from the mean is furthest from zero.

    The statistic is that distance over ``sd * sqrt(n)``. Its p-value is that of a Brownian bridge, which
    errs on the large side for short series.

    Examples
    --------
    >>> cusum([0, 1, 0, 1, 0, 5, 6, 5, 6, 5]).change_index
    5
    """
    standard, positions = _standardised(x)
    distance = np.abs(np.cumsum(standard)[:-1])
    best = int(np.argmax(distance))
    statistic = float(distance[best] * np.sqrt(1 - 1 / standard.size))
    return Scan("CUSUM", int(positions[best]) + 1, statistic, float(special.kolmogorov(statistic)))


def t_scan(x: ArrayLike, *, permutations: int = 999, seed: Seed = None) -> Scan:
    """Return the split with the largest pooled two-sample t statistic.

    The p-value ranks it among the largest of each of ``permutations`` shuffles of the series, so it holds
    for independent noise of any shape. It is never below ``1 / (permutations + 1)``.

    Examples
    --------
    >>> scan = t_scan([0, 1, 0, 1, 0, 5, 6, 5, 6, 5], seed=0)
    >>> scan.change_index, round(scan.statistic, 2), scan.p_value < 0.05
    (5, 14.43, True)
    """
    standard, positions = _standardised(x)
    n, rng = standard.size, inputs.generator(seed)
    permutations = inputs.count("permutations", permutations, least=1)
    if n * permutations > MOST_SHUFFLED:
        most = MOST_SHUFFLED // n
        raise InputError(f"permutations must be at most {most:,} for {n:,} points; got {permutations:,}.")
    k = np.arange(1.0, n)

    def explained(series: Array) -> Array:
        return np.square(np.cumsum(series, axis=-1)[..., :-1]) * (n / k / (n - k))

    shares = explained(standard)
    best, rows, reached = int(np.argmax(shares)), max(1, 2**16 // n), 0
    for done in range(0, permutations, rows):
        shuffled = rng.permuted(np.tile(standard, (min(rows, permutations - done), 1)), axis=1)
        reached += int(np.sum(explained(shuffled).max(axis=1) >= shares[best] * (1 - 1e-9)))
    within = sum(side.size * side.var() for side in np.split(standard, [best + 1]))
    statistic = float(np.sqrt((n - 2) * shares[best] / within)) if within else np.inf
    return Scan("t scan", int(positions[best]) + 1, statistic, (reached + 1) / (permutations + 1))


def obvious_changes(x: Array) -> int:
    """Return a rough lower bound on the number of changes in the mean of ``x``, which has no missing value.

    Neighbouring blocks of 8, 16, 32, ... points are compared by t tests, strict enough that a series without
    a change seldom fails any. A run of differing neighbours counts once, and the best block size wins.
    """
    blocks = x[: x.size // 8 * 8].reshape(-1, 8)
    shifted = blocks - blocks[:, :1]
    means = shifted.mean(axis=1)
    squares = np.vecdot(shifted, shifted) - 8 * means**2
    stats, most = Stats(np.full(len(means), 8.0), blocks[:, 0] - x[:1] + means, squares), 0
    while len(stats.n) > 2:
        width, within = stats.n[0], stats.squares[1:] + stats.squares[:-1]
        least = special.stdtrit(2 * width - 2, 0.02 / x.size) ** 2 / width / (width - 1)
        differ = (np.square(np.diff(stats.mean)) > least * within) & (within > 0)
        most = max(most, int(differ[0]) + int(np.count_nonzero(differ[1:] & ~differ[:-1])))
        stats = stats.at(slice(0, -1, 2)).joined(stats.at(slice(1, None, 2)))
    return most


def _standardised(x: ArrayLike) -> tuple[Array, Array]:
    """Return the points that are not missing, with sum 0 and sum of squares 1, and their places."""
    values = inputs.numbers("x", x, missing=True)
    positions = np.flatnonzero(~np.isnan(values))
    if positions.size < 3:
        raise InputError(f"x must have at least 3 values that are not missing; got {positions.size}.")
    deviations = _deviations(values[None])[0]
    if not deviations.any():
        raise InputError(f"x must vary; got every x={values[positions[0]]:.15g}.")
    return deviations / np.sqrt(deviations @ deviations), positions


def _deviations(data: Array) -> Array:
    """Return each series less its mean, without the missing places, which all of them share."""
    present = data[:, ~np.isnan(data[0])]
    shifted = present - present[:, :1]
    return shifted - shifted.mean(axis=1, keepdims=True)


def _best_split(data: Array) -> tuple[Array, Array]:
    """Return, for each series, the points before the split that fits best, and the mean after less before."""
    sums = np.cumsum(_deviations(data), axis=1)[:, :-1]
    k = np.arange(1.0, sums.shape[1] + 1)
    weights = (len(k) + 1) / k / k[::-1]
    best = np.argmax(np.square(sums) * weights, axis=1)
    return best + 1, -sums[np.arange(len(sums)), best] * weights[best]


def largest_shift(data: Array) -> Array:
    """Return, for each series, the mean after less the mean before the split that fits best."""
    return _best_split(data)[1]


def without_largest_shift(data: Array) -> Array:
    """Return each series with that shift taken out."""
    before, shift = _best_split(data)
    return data - shift[:, None] * (np.cumsum(~np.isnan(data[0])) > before[:, None])
