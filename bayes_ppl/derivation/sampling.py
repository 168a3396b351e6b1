"""A function of the variables at quasi-Monte Carlo points, some of which are sent after its rare values."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from scipy import special

from bayes_ppl.core.inputs import Array
from bayes_ppl.derivation.integration.importance import MARGIN, REPLICATES, sobol, standard_error
from bayes_ppl.derivation.moments import moments
from bayes_ppl.derivation.numerical import Weighted
from bayes_ppl.derivation.solution import Solution
from bayes_ppl.derivation.space import BLOCK

#: The fewest and the most points, and the work that they may take.
_FEWEST, _MOST, _WORK = 1 << 12, 1 << 17, 6e8
#: One in so many points is spread so many times as wide, in at most so many directions.
_EVERY, _WIDER, _DIRECTIONS = 4, 2.5, 3
#: Beyond this Normal score, a probability rounds to 1.
_FARTHEST = 7.9
#: Of a sampled array, about this many elements give the error of all.
_JUDGED = 64


def _judged(points: Array) -> Array:
    return points.reshape(len(points), -1)[:, :: 1 + points[0].size // _JUDGED]


def weighted(weights: Array, points: Array) -> tuple[Weighted, float]:
    """Return the law of a quasi-Monte Carlo sample, and the error of its CDF."""
    law = Weighted(lambda: moments(weights, points), weights, points)
    below = [_judged(side(points, law.ppf(q))) for q in (0.1, 0.5, 0.9) for side in (np.less, np.less_equal)]
    # What no point fell on has no spread, and may still have about the probability of one.
    return law, MARGIN * max(1 / len(weights), *(float(standard_error(weights, b).max()) for b in below))


def error_of_mean(weights: Array, values: Array) -> float:
    """Return the largest error of the mean of any element of a sample's ``values``."""
    return MARGIN * float(standard_error(weights, np.nan_to_num(_judged(values), posinf=0, neginf=0)).max())


def sample(solution: Solution, function: Callable[[Array], Array]) -> tuple[Array, Array]:
    """Return weights and values of ``function``. The points are Normal scores, or a wider Normal's."""
    rng, size = np.random.default_rng(0), solution.f.size + solution.scores
    width = function(solution.typical(1)).size + size
    count = solution.f.affordable(_WORK, _FEWEST, np.clip(20 * BLOCK // width, _FEWEST, _MOST))
    uniforms = sobol(int(math.log2(count / REPLICATES)), size + 1, rng)
    z, choices = special.ndtri(uniforms[:, :-1]), uniforms[:, -1]

    def at(z: Array) -> tuple[Array, Array]:
        parts = []
        for rows in solution.chunks(len(z)):
            logs, u = solution.at_scores(z[rows].clip(-_FARTHEST, _FARTHEST), choices[: len(z)][rows])
            parts.append((logs, function(u)))
        return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])

    axes = np.eye(size) if size <= _DIRECTIONS else _towards_extremes(lambda z: at(z)[1], z[: len(z) // 16])
    wide = np.arange(len(z)) % (len(z) // REPLICATES) < len(z) // REPLICATES // _EVERY
    z[wide] += (_WIDER - 1) * z[wide] @ axes.T @ axes
    logs, points = at(z)
    ratio = np.square(z @ axes.T).sum(axis=1) * (1 - _WIDER**-2) / 2 - len(axes) * np.log(_WIDER)
    weights = special.softmax(logs - np.logaddexp(np.log(_EVERY - 1), ratio))
    return weights, points


def _towards_extremes(values: Callable[[Array], Array], z: Array) -> Array:
    """Return the orthonormal directions in which wider scores give values that the scores ``z`` do not."""
    usual, wide = (_judged(values(each * z)).astype(float) for each in (1, _WIDER))
    rare = 1 / np.sqrt(len(z) * _EVERY)
    low, high = np.quantile(usual, [rare, 1 - rare], axis=0)
    excess = np.nan_to_num(np.maximum(low - wide, wide - high) / np.fmax(high - low, np.finfo(float).tiny))
    far = z[np.argsort(-excess.max(axis=1))[: min(len(z) // 16, np.count_nonzero(excess.max(axis=1) > 0))]]
    return np.linalg.svd(far, full_matrices=False)[2][:_DIRECTIONS]
