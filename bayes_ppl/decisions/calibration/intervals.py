"""Confidence intervals for metrics, from rows that are independent only between groups.

A metric is nearly a weighted mean over groups, whose variance is the sum of their squared residuals. Each end
comes from that mean with one more group at the best or the worst possible value, so that a sample without
errors is not taken to be flawless. For a share of independent rows, this is Clopper and Pearson's interval.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from bayes_ppl.core.inputs import Array
from bayes_ppl.decisions.calibration.scores import bin_of, placements

type Interval = tuple[float, float]

#: An AUC within this many standard errors of one half may be all noise.
_CHANCE = 3.0
#: The folds' classifiers are taken to differ below this p-value.
_FOLDS_DIFFER = 0.01


def _class_shares(truth: Array) -> Array:
    return np.where(truth, 1 / truth.sum(axis=0), 1 / (~truth).sum(axis=0))


@dataclass(frozen=True)
class Intervals:
    """Intervals at one ``confidence``, for rows whose ``groups`` are numbered from 0.

    Every variance is multiplied by ``dependence``. ``folds`` says which classifier scored each row.
    """

    groups: Array
    confidence: float = 0.95
    dependence: float = 1.0
    folds: Array | None = None

    def cross_validated(self, folds: Array, truth: Array, auc: float) -> Intervals:
        """Allow for each held-out row having trained the classifiers that scored the others.

        That doubles the variance where all that is learnt is noise, and matters little where the ``auc`` of
        the columns ``truth`` is many standard errors above chance.
        """
        sizes = self._sums(_class_shares(truth).mean(axis=1))
        noise = _CHANCE**2 * (sizes @ sizes) / 12
        return replace(self, folds=folds, dependence=1 + noise / max(noise, max(auc - 0.5, 0) ** 2))

    def _sums(self, rows: Array) -> Array:
        return np.bincount(self.groups, rows)

    def mean(self, values: Array, most: float = 1.0, where: Array | None = None) -> Interval:
        """Return the interval of the mean of ``values`` from 0 to ``most``, over the rows ``where``."""
        shares = np.ones(len(values)) if where is None else where.astype(float)
        if not shares.any() or not np.isfinite(values).all():
            return math.nan, math.nan
        shares /= shares.sum()
        mean, sizes, totals = shares @ values, self._sums(shares), self._sums(shares * values)
        if bounded := most < math.inf:
            worst = most
        else:
            # A log loss has no bound. An outcome with a chance of one over the groups may well go unseen.
            worst = max(np.max(totals[sizes > 0] / sizes[sizes > 0]), math.log(1 + 1 / (sizes @ sizes)))
        residuals = totals - mean * sizes
        ends = self._ends(float(mean), residuals, sizes, worst, bounded=bounded)
        reach = [*ends, *self._unlike_folds(values, shares, float(residuals @ residuals))]
        return min(reach), max(reach)

    def _unlike_folds(self, values: Array, shares: Array, variance: float) -> list[float]:
        """Return each fold's mean if they differ beyond chance, as the final classifier may be like any."""
        if self.folds is None:
            return []
        sizes, totals = np.bincount(self.folds, shares), np.bincount(self.folds, shares * values)
        sizes, means = sizes[sizes > 0], totals[sizes > 0] / sizes[sizes > 0]
        allowed = variance * special.chdtri(len(sizes) - 1, _FOLDS_DIFFER)
        return means.tolist() if sizes @ np.square(means - totals.sum()) > allowed > 0 else []

    def auc(self, truth: Array, scores: Array) -> Interval:
        """Return the interval of the mean AUC of columns of ``scores``, from DeLong's residuals."""
        placed = np.column_stack([placements(*pair) for pair in zip(truth.T, scores.T, strict=True)])
        shares = _class_shares(truth)
        areas = (shares * placed).sum(axis=0) / 2
        residuals = self._sums((shares * (placed - areas)).mean(axis=1))
        return self._ends(areas.mean(), residuals, self._sums(shares.mean(axis=1)), 1.0, bounded=True)

    def _ends(self, mean: float, residuals: Array, sizes: Array, worst: float, *, bounded: bool) -> Interval:
        """Match a Beta, or else a Gamma, to the Bayesian bootstrap of the groups and one more at each end."""
        extra, ends = sizes @ sizes / sizes.sum(), []
        for value, level in (0, (1 - self.confidence) / 2), (worst, (1 + self.confidence) / 2):
            moved = (mean + extra * value) / (1 + extra)
            squares = np.square(residuals + sizes * (mean - moved)).sum() + (extra * (value - moved)) ** 2
            m, v = moved / worst, self.dependence * squares / (1 + extra) / (1 + 2 * extra) / worst**2
            if abs(mean - value) <= 1e-12 * worst:
                ends.append(value)
            elif bounded:
                count = max(m * (1 - m) / v - 1, 1e-3)
                ends.append(worst * special.betaincinv(m * count, (1 - m) * count, level))
            else:
                ends.append(worst * special.gammaincinv(m * m / v, level) * v / m)
        return float(min(ends[0], mean)), float(max(ends[1], mean))

    def gap_noise(self, happened: Array, given: Array, bins: int = 10) -> Array:
        """Return, for each group and bin, its residual in the gap of observed from predicted shares."""
        size, gaps = len(given), np.zeros((self.groups.max() + 1, bins))
        np.add.at(gaps, (self.groups, bin_of(given, bins)), (happened - given) / size)
        return gaps - np.outer(self._sums(np.ones(size)) / size, gaps.sum(axis=0))

    def calibration_error(self, happened: Array, given: Array, error: float) -> Interval:
        """Return the interval of the calibration ``error``, which noise in any bin can only inflate."""
        noise, sizes = self.gap_noise(happened, given), self._sums(np.ones(len(given))) / len(given)
        covariance, extra = noise.T @ noise, sizes @ sizes
        inflation = np.sqrt(2 / np.pi * np.diag(covariance)).sum()
        # The absolute values allow for whichever signs the bins' true gaps have.
        sd = np.sqrt(self.dependence * np.abs(covariance).sum() + extra**2)
        reach = special.stdtrit(max(1 / extra - 1, 1), (1 + self.confidence) / 2) * sd
        return float(max(error - inflation - reach, 0)), float(min(error + reach, 1))
