"""The posterior of a mean without a model for the shape, and the tests that say when it is needed.

Rubin's Bayesian bootstrap gives each value a Gamma(1) weight. Alone, it is too sure that a skewed arm is
low, as most samples miss the tail. So a Dirichlet-process prior adds one value beyond those seen.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from scipy import special

from bayes_ppl.core.inputs import Array
from bayes_ppl.distributions.dirichlet import Dirichlet
from bayes_ppl.models.ab.strata import Cells

#: The prior's weight. It and the reach were set by simulation, for few false wins on either side.
PRIOR_WEIGHT = 1 / 7
#: How far from the mean the prior's value lies, by ``cautious_shapes``: so many times the distance of the
#: farthest value, plus so many times that value's gap from the next.
PRIOR_REACH = {True: (6.0, 12.0), False: (7.0, 0.0)}
#: Fewer values say too little of a shape, and their arm keeps the model's posterior.
LEAST_VALUES = 10
#: How often, over all arms, a test of shape rejects data that the model does fit.
_LEVEL = 0.05
#: How many standard errors from the mean of the amounts the log-normal may put theirs.
_MOST_BIAS = 2.0
#: Skewness under this many times the root of the sample size moves a 5% tail by under 0.5%.
HARMLESS_SKEW = 0.05
#: A caution needs this many standard errors, and a variance this many times too large (a tenth of an sd).
_PLAIN, _NOTABLE = 4.0, 1.2
_NODES = 8


def gauss_rule(values: Array) -> tuple[Array, Array]:
    """Return at most 8 points, and counts for them, that have the first 15 moments of ``values``.

    The moments of a Dirichlet mean depend on the values only through theirs, so it keeps its first 15 too.
    """
    mean, sd = values.mean(), values.std()
    z, before, vector = (values - mean) / sd, 0 * values, np.full(len(values), len(values) ** -0.5)
    diagonal, beside = [], [0.0]
    for _ in range(_NODES):  # Lanczos' recurrence, which ends early if there are few distinct values.
        diagonal.append(vector @ (z * vector))
        rest = (z - diagonal[-1]) * vector - beside[-1] * before
        beside.append(float(np.linalg.norm(rest)))
        if beside[-1] < 1e-7:
            break
        before, vector = vector, rest / beside[-1]
    nodes, vectors = np.linalg.eigh(np.diag(diagonal) + np.diag(beside[1:-1], -1))
    return np.clip(mean + sd * nodes, values.min(), values.max()), len(values) * vectors[0] ** 2


class DirichletMean(NamedTuple):
    """The mean of ``points`` under Dirichlet(``counts``) weights. The last point is the prior's."""

    points: Array
    counts: Array

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        """Return independent draws."""
        weights = np.array([rng.standard_gamma(count, size) for count in self.counts])
        return self.points @ weights / weights.sum(axis=0)


def mean_of(values: Array, *, positive: bool, cautious: bool) -> DirichletMean:
    """Return the posterior of the mean of ``values``. A ``positive`` one has its unseen tail above."""
    points, counts = gauss_rule(values)
    mean, (reach, gaps) = values.mean(), PRIOR_REACH[cautious]
    side = 1 if positive or values.max() - mean >= mean - values.min() else -1
    distances = side * (values - mean)
    farthest = distances.max()
    gap = farthest - distances.max(where=distances < farthest, initial=distances.min())
    unseen = mean + side * (reach * farthest + gaps * gap)
    return DirichletMean(np.append(points, unseen), np.append(counts, PRIOR_WEIGHT))


def weights_of(values: Array, points: Array) -> tuple[Dirichlet, float]:
    """Return the posterior of the weights of sorted ``points``, all other values, and the prior's value.

    Beside it is the log evidence of their counts, with Haldane's prior as ``answers.bootstrap_model`` has it.
    """
    counts = np.bincount(np.where(np.isin(values, points), np.searchsorted(points, values), len(points)))
    n, c = len(values), PRIOR_WEIGHT
    beta = special.gammaln(len(counts) + c) - special.gammaln(n + c)
    return Dirichlet(np.append(counts, c)), float(beta + special.gammaln(n + 1) - np.log(counts).sum())


def _skewness_and_kurtosis(values: Array) -> tuple[float, float]:
    """Return the sample's skewness and kurtosis as z-scores, by their exact moments for Normal values."""
    n, z = len(values), (values - values.mean()) / values.std()
    squares = np.square(z)
    skewness, kurtosis = squares @ z / n, squares @ squares / n - 3 * (n - 1) / (n + 1)
    spread = 24 * n * (n - 2) * (n - 3) / ((n + 1) ** 2 * (n + 3) * (n + 5))
    return skewness / np.sqrt(6 * (n - 2) / ((n + 1) * (n + 3))), kurtosis / np.sqrt(spread)


def not_log_normal(amounts: Array, arms: int, *, cautious: bool) -> bool:
    """Return whether the logarithms of one of ``arms`` fail the Jarque-Bera test, or misplace its mean.

    A skew to the left makes the log-normal overstate the mean, so the ``cautious`` test looks for that too.
    """
    logs = np.log(amounts)
    if not np.ptp(logs):
        return False
    error = amounts.std() / amounts.mean() / np.sqrt(len(amounts))
    if abs(logs.mean() + logs.var() / 2 - np.log(amounts.mean())) > _MOST_BIAS * error:
        return True
    skewness, kurtosis = _skewness_and_kurtosis(logs)
    left = cautious and skewness < special.ndtri(2 * _LEVEL / arms)
    return bool(left or skewness**2 + kurtosis**2 > -2 * np.log(_LEVEL / arms))


def skewed(values: Array, arms: int) -> bool:
    """Return whether one of ``arms`` is plainly skewed, and by enough to mislead Student's t."""
    z = abs(_skewness_and_kurtosis(values)[0])
    return bool(z > -special.ndtri(_LEVEL / 2 / arms) and z * np.sqrt(6) / len(values) > HARMLESS_SKEW)


def overdispersed(events: Array, exposure: Array, arms: int) -> bool:
    """Return whether a score test rejects that the rows of one of ``arms`` share one Poisson rate."""
    expected = exposure * (events.sum() / exposure.sum())
    excess = np.square(events - expected).sum() - events.sum()
    spread = np.sqrt(2 * expected @ expected)
    return bool(excess > -special.ndtri(_LEVEL / arms) * spread)


def not_exponential(times: Array, arms: int) -> bool:
    """Return whether the Gini index or the variance of one of ``arms`` is too high for exponential times."""
    n = len(times)
    gini = np.arange(1 - n, n, 2) @ np.sort(times) / ((n - 1) * times.sum())
    spread = (times.var() / times.mean() ** 2 - 1) * np.sqrt(n) / 2
    return bool(max((gini - 0.5) * np.sqrt(12 * (n - 1)), spread) > -special.ndtri(_LEVEL / arms))


def testable(arms: Iterable[Array]) -> dict[int, Array]:
    """Return the values of those ``arms`` that have enough, not all alike, by the arm's position."""
    return {arm: each for arm, each in enumerate(arms) if len(each) >= LEAST_VALUES and np.ptp(each)}


def where_rejected(arms: Iterable[Array], rejects: Callable[[Array, int], bool]) -> dict[int, Array]:
    """Return all ``testable`` arms if the test ``rejects`` any, since each is judged against the others."""
    values = testable(arms)
    return values if any(rejects(each, len(values)) for each in values.values()) else {}


def _expected(cells: Cells, events: Array, exposure: Array) -> Array:
    totals = cells.sums(exposure)
    return exposure * cells.spread((cells.sums(events) / np.where(totals > 0, totals, 1))[None])[0]


def dispersion(cells: Cells, events: Array, exposure: Array) -> float:
    """Return how many times as much the rows vary as one Poisson rate in each cell allows."""
    return float(np.square(events - _expected(cells, events, exposure)).sum() / max(events.sum(), 1))


def caution(cells: Cells, events: Array, exposure: Array, advice: str) -> list[str]:
    """Say so if the rows plainly vary more than one Poisson rate in each cell allows."""
    ratio, expected = dispersion(cells, events, exposure), _expected(cells, events, exposure)
    if ratio <= _NOTABLE or (ratio - 1) * events.sum() <= _PLAIN * np.sqrt(2 * expected @ expected):
        return []
    return [
        f"Caution: the rows vary {ratio:.2g} times as much as one rate in each arm allows, "
        f"so this answer may be too sure. {advice}"
    ]


def ratio_values(numerators: Array, denominators: Array) -> Array:
    """Return a value for each row whose mean is the ratio of the totals, and varies as that ratio does."""
    ratio = numerators.sum() / denominators.sum()
    return ratio + (numerators - ratio * denominators) / denominators.mean()
