"""How far an exact Gibbs update would move each element: the yardstick for a kernel's own moves.

The prior's spread is no yardstick, as under a vague prior even a perfect sampler hardly moves on that scale.
"""

from __future__ import annotations

import numpy as np

from bayes_ppl.checks.identity.residual import flat, take
from bayes_ppl.checks.kernel.source import LIKELIHOOD, PRIOR
from bayes_ppl.checks.kernel.statistics import Statistics
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values

#: Each conditional is integrated over jumps in normal score from 6 down to 1e-8, each ``_RATIO`` the next.
_RATIO, _RUNGS = 2.5, 22
#: A smaller mean square is below the shortest jumps, and so is not resolved.
_RESOLVED = 1e-14
#: The draws to use, all elements together; each element gets from 32 to 256.
_BUDGET = 4096
_MOST_NUMBERS = 8_000_000


def gibbs_jumps(statistics: Statistics, values: Values, data: Values, rng: np.random.Generator) -> Array:
    """Return each element's mean squared jump in normal score, under a fresh draw from its conditional.

    Where that cannot be measured, an upper limit is returned.
    """
    source, limit = statistics.source, 2 * statistics.variance
    if not source.has_density:
        return limit
    width = 2 * _RUNGS * (statistics.size + sum(array[:1].size for array in data.values()))
    size = max(2, min(int(np.clip(_BUDGET // statistics.size, 32, 256)), _MOST_NUMBERS // width))
    values, data = take(values, slice(size)), take(data, slice(size))
    x, scores = flat(values), statistics(values, data).scores
    rungs = 6 * _RATIO ** -(np.arange(_RUNGS) + rng.random((len(x), 1)))
    rungs = np.hstack([rungs, -rungs])

    def mean_square(columns: Array, moved: Array, widths: Array) -> Array:
        points = np.repeat(x[:, None], 2 * _RUNGS, axis=1)
        points[..., columns] = moved
        terms = source.around(points, values, data)
        logs = np.nan_to_num(terms[LIKELIHOOD] + terms[PRIOR] + np.log(widths), nan=-np.inf, neginf=-np.inf)
        weights = np.exp(logs - logs.max(axis=1, keepdims=True))
        weights = np.nan_to_num(weights / weights.sum(axis=1, keepdims=True))
        jumps = [statistics.scores.of(j, points[..., j]) - scores[:, j, None] for j in columns]
        return np.sum(weights * np.square(jumps), axis=(1, 2)) / len(x)

    found = limit.copy()
    for name, value in values.items():
        columns = np.flatnonzero((source.owners == name) & statistics.scores.varies[: statistics.size])
        if not len(columns):
            continue
        if not _tied(value):
            for j in columns.tolist():
                moved, above, below = (
                    statistics.scores.inverse(j, scores[:, j, None] + rungs * k) for k in (1, 1.01, 0.99)
                )
                moved = moved if statistics.continuous[j] else moved.round()
                found[j] = mean_square(np.array([j]), moved[..., None], np.abs(above - below))[0]
        elif statistics.continuous[columns].all():
            # The line to another draw keeps the tie. It is one direction of about as many as the elements.
            start, end = x[:, None, columns], np.roll(x, 1, axis=0)[:, None, columns]
            line = start + rungs[..., None] / 4 * (end - start)
            found[columns] = len(columns) * mean_square(columns, line, np.abs(rungs))
    # A discrete element may truly be pinned by the rest. A continuous one that seems so was not resolved.
    return np.where(statistics.continuous & (found < _RESOLVED), limit, np.minimum(found, limit))


def _tied(draws: Array) -> bool:
    """Say whether no element can move alone: their sum is fixed, or they form a symmetric matrix."""
    if draws[0].size == 1:
        return False
    square = draws.ndim > 2 and draws.shape[-1] == draws.shape[-2]
    fixed_sum = np.ptp(draws.sum(axis=-1), axis=0).max() <= 1e-5 * np.abs(draws).max()
    return bool(fixed_sum or (square and np.allclose(draws, draws.swapaxes(-1, -2), atol=0)))
