"""The explanations that an intervention is weighed beside, each a regression with a known shape of noise."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

import numpy as np

from bayes_ppl.core.inputs import Array
from bayes_ppl.models.change_point.rivals import robust

#: Each noise's correlation, the part of its differences' variance that is AR(1), and its prior probability.
NOISES = (
    (0.0, 0.0, 0.4),
    *((correlation, 1.0, 0.1) for correlation in (0.3, 0.6)),
    *((*each, 0.02) for each in product((0.78, 0.9, 0.96, 0.99, 0.998), (1.0, 0.4, 0.12, 0.03))),
)
#: The prior probability of a trend. One that is left out biases the effect; one that is needless only widens
#: it.
TREND = 2 / 3


@dataclass(frozen=True, eq=False)
class Account:
    """Whether there is a trend, and the noise, in units of half the variance of its differences.

    That is AR(1) of variance ``wandering``, plus independent noise: ``independent``, and more at
    ``outliers``. Where rows differ in precision, ``relative`` multiplies it: for each, and then for the next.
    """

    trend: bool
    correlation: float
    part: float
    outliers: Array
    excess: Array
    log_prior: float
    relative: Array | None = None

    @property
    def wandering(self) -> float:
        return self.part / (1 - self.correlation)

    def independent(self, size: int) -> Array:
        """Return the variance of the independent noise of each of ``size`` points."""
        variances = np.full(size, 1 - self.part) * (1 if self.relative is None else self.relative[:size])
        variances[self.outliers] += self.excess
        return variances

    @property
    def rivals(self) -> tuple[str, ...]:
        """What it holds beside the effect and any season."""
        held = {
            "a trend": self.trend,
            "serial correlation": self.correlation > 0,
            "an outlier" if self.outliers.size == 1 else "outliers": self.outliers.size > 0,
        }
        return tuple(name for name, holds in held.items() if holds)

    def whitened(self, columns: Array, rows: Array) -> tuple[Array, Array]:
        """Return ``columns`` less what earlier ``rows`` predict, over the sd of that; and those sds."""
        from scipy import linalg

        # Each point less r times the one before has a tridiagonal covariance.
        r, white = np.append(0, self.correlation ** np.diff(rows)), self.independent(rows.size)
        diagonal = self.wandering * (1 - r**2) + white + r**2 * np.roll(white, 1)
        root = linalg.cholesky_banded([diagonal, np.append(-r[1:] * white[:-1], 0)], lower=True)
        differences = columns.copy()
        differences[1:] -= r[1:, None] * columns[:-1]
        return linalg.lapack.dtbtrs(root, differences, uplo="L")[0], root[0]


def accounts(
    adjusted: Array, variance: float, relative: Array | None, *, rivals: bool, outliers: bool
) -> list[Account]:
    """Return the accounts of a series ``adjusted`` for its season, whose noise has about ``variance``."""
    none = np.zeros(0, dtype=np.intp)
    if not rivals:
        return [Account(False, 0.0, 0.0, none, np.zeros(0), 0.0, relative)]
    sets = [none, *(robust.suspects(adjusted, None)[:2] if outliers else ())]
    odds = np.array([robust.log_prior_of_outliers(each.size, adjusted.size) - each.size / 2 for each in sets])
    away = np.square(adjusted - robust.wide_median(adjusted, 5)) / variance
    return [
        Account(
            trend, correlation, part, rows, away[rows], float(log_prior + np.log(chance * share)), relative
        )
        for rows, log_prior in zip(sets, odds - np.logaddexp.reduce(odds), strict=True)
        for correlation, part, chance in NOISES
        for trend, share in ((False, 1 - TREND), (True, TREND))
    ]
