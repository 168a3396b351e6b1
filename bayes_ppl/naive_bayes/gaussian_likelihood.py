"""The likelihood of measurements: one normal density for each feature in each class."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import betaln

from bayes_ppl.core.inputs import Array, InputError, choice, number
from bayes_ppl.naive_bayes.blocks import (
    DENSE_CELLS,
    Matrix,
    block_of,
    cells_of,
    is_sparse,
    with_cells,
    without_duplicates,
)
from bayes_ppl.naive_bayes.cells import missing_cells, refuse_cells
from bayes_ppl.naive_bayes.ends import SIGNS
from bayes_ppl.naive_bayes.labelled import remainder
from bayes_ppl.naive_bayes.likelihood import ESTIMATES, Contrast, Scores, Terms
from bayes_ppl.naive_bayes.moments import Moments, share

#: What each estimate adds to n when it divides the sum of squares, under the prior 1 / variance.
DIVISOR = {"ml": 0, "map": 2, "mean": -3, "predictive": -1}
#: Expanding a square loses (distance of the mean from the centre, in sds)^2 times the rounding error.
FARTHEST = 1e4
#: The share of a feature's overall variance that is added by default, as in scikit-learn.
SMOOTHING = 1e-9
#: A constant class of fewer rows than this is widened less than one further departure would widen it.
MANY_ROWS = 100


def least_variance(tally: Moments, spread: Array) -> Array:
    """Return the default floor by class and feature: a share of the feature's variance within classes.

    A class of one row gets all of it, and each further row takes three quarters of the rest away. A constant
    class is widened further only where that takes few rows from the others: if they mostly hold its value
    too, or lie far from it. Otherwise a narrow class is left as narrow as it is.
    """
    within, rounding = share(tally.squares.sum(axis=0), tally.count.sum(axis=0)), tally.rounding
    # If every class is constant, an sd of a tenth of the overall one keeps them apart.
    within = np.where(within > rounding, within, spread / 100)
    varied = tally.squares > rounding * tally.count
    constant = (tally.count > 0) & ~varied
    # Weights that sum to under 1 do not count rows.
    rows = np.where(tally.count >= 1, tally.count, np.where(constant, 1, np.inf))
    floor = within * np.exp2(np.maximum(2 - 2 * rows, -200))
    if not constant.any():
        return floor
    tied = _tied_share(tally, constant, rounding)
    # The square of a usual departure from the tie. A floor in proportion lets each feature's count alike.
    departure = share(within * tally.count.sum(axis=0), (1 - tied) * (tally.count * ~constant).sum(axis=0))
    # One more row could make a departure. But a wider class claims the others' small departures too, so this
    # is damped where under half tie, and in a small class, which it would make nearly as wide as the others.
    damping = tied / 2 * np.minimum(2 * tied, 1) ** 4 / (1 + (MANY_ROWS / rows) ** 2)
    floor = np.maximum(floor, damping * departure / rows)
    for k, alone in enumerate(constant & (tied == 0) & (spread > 0)):
        sd = np.sqrt(share(tally.squares[:, alone], tally.count[:, alone]))
        gaps = np.maximum(np.abs(tally.mean[:, alone] - tally.mean[k, alone]) - 3 * sd, 0)
        clear = gaps.min(axis=0, where=varied[:, alone], initial=np.inf) / 10
        floor[k, alone] = np.maximum(floor[k, alone], np.minimum(within[alone] / rows[k, alone], clear**2))
    return floor


def _tied_share(tally: Moments, constant: Array, rounding: Array) -> Array:
    """Return the share of the other classes' rows that are at an end of a feature where a class stays."""
    tied, others = np.zeros_like(rounding), (tally.count * ~constant).sum(axis=0)
    for end, weight in zip(SIGNS * tally.ends.least, tally.ends.weight, strict=True):
        held = (tally.count * (constant & ((tally.mean - end) ** 2 <= rounding))).sum(axis=0)
        tied = np.maximum(tied, (held > 0) * share(remainder(weight, held), others))
    return tied


class Expansion:
    """The log density as two matrix products, for the features where expanding the square is safe."""

    def __init__(self, fit: GaussianLikelihood, centre: Array) -> None:
        offset = fit.mean - centre
        safe = fit.used & ((offset**2 / fit.variance).max(axis=0) <= FARTHEST) & (fit.freedom is None)
        self.centre, self.unsafe = centre, np.flatnonzero(fit.used & ~safe)
        self.square = np.ascontiguousarray((-0.5 / fit.variance * safe).T)
        self.linear = np.ascontiguousarray((offset / fit.variance * safe).T)
        self.constant = np.ascontiguousarray(((fit.peak - 0.5 * offset**2 / fit.variance) * safe).T)
        self.total = self.constant.sum(axis=0)[:, None]

    def scores(self, block: Matrix, missing: Array | None) -> Array:
        gaps = block.data.astype(np.float64) if is_sparse(block) else block - self.centre
        if missing is not None:
            gaps[missing] = 0
        scores = with_cells(block, gaps) @ self.linear
        gaps *= gaps
        scores += with_cells(block, gaps) @ self.square
        if missing is not None:
            scores -= with_cells(block, missing.astype(np.float64)) @ self.constant
        return np.add(scores.T, self.total, order="C")


class GaussianLikelihood:
    """Gaussian densities by class and feature, or Student's t for the posterior predictive.

    A constant feature is left out. A class that never showed a feature takes the pooled density.
    """

    def __init__(self, tally: Moments, floor: Any, estimate: str, names: Sequence[Any]) -> None:
        choice("estimate", estimate, ESTIMATES)
        if floor is not None and number("var_smoothing", floor) < 0:
            raise InputError(f"var_smoothing must not be negative; got var_smoothing={floor!r}.")
        centre, spread = tally.pooled
        seen = tally.count > 0
        self.used, self.floor = spread > 0, (SMOOTHING if floor is None else floor) * spread
        count = np.where(seen, tally.count, tally.count.sum(axis=0))
        divisor = count + DIVISOR[estimate]
        self.mean = np.where(seen, tally.mean, centre)
        variance = share(np.where(seen, tally.squares, spread * count), divisor)
        if estimate == "predictive":
            variance *= 1 + share(np.ones(1), count)
        if floor is None:
            variance = np.maximum(variance, least_variance(tally, spread))
        self.fitted_variance = variance + self.floor
        # Later batches may mend these faults, so they are raised by ``check`` and not here.
        self.fault = ""
        if (few := (self.used & (divisor <= 0)).any(axis=0)).any():
            self.fault = (
                f"estimate={estimate!r} needs more than {-DIVISOR[estimate]} values of each feature in each "
                f"class; got {count[:, few.argmax()].min():g} of {names[int(few.argmax())]!r}."
            )
        elif (tiny := (spread < 1e-280) & (seen & (tally.mean != centre)).any(axis=0)).any():
            self.fault = f"X must be rescaled: {names[int(tiny.argmax())]!r} varies by less than 1e-140."
        elif (flat := (self.used & (self.fitted_variance < 1e-300)).any(axis=0)).any():
            self.fault = (
                f"var_smoothing must be above 0, as {names[int(flat.argmax())]!r} does not vary "
                f"within a class; got var_smoothing={floor!r}."
            )
        self.variance = np.where(self.fitted_variance >= 1e-300, self.fitted_variance, 1.0)
        self.freedom = np.where(divisor > 0, divisor, 1.0) if estimate == "predictive" else None
        self._centre = centre

    @cached_property
    def peak(self) -> Array:
        """The log of each density at its mean."""
        if self.freedom is None:
            return -0.5 * np.log(2 * np.pi * self.variance)
        return -0.5 * np.log(self.freedom * self.variance) - betaln(self.freedom / 2, 0.5)

    @cached_property
    def _dense(self) -> Expansion:
        centre, precision = self._centre, self.variance.min(axis=0) / self.variance
        return Expansion(self, centre + (precision * (self.mean - centre)).sum(0) / precision.sum(0))

    @cached_property
    def _sparse(self) -> Expansion:
        return Expansion(self, np.zeros_like(self._centre))

    def check(self) -> None:
        """Refuse a fit that gives no density."""
        if self.fault:
            raise InputError(self.fault)

    def log_density(self, x: Array, columns: Any) -> Array:
        """Return the log density of rows ``x`` of some columns, as classes by rows by columns."""
        squares = (x - self.mean[:, None, columns]) ** 2 / self.variance[:, None, columns]
        if self.freedom is not None:
            freedom = self.freedom[:, None, columns]
            squares = (freedom + 1) * np.log1p(squares / freedom)
        return self.peak[:, None, columns] - 0.5 * squares

    def _scores(self, block: Matrix, missing: Array | None) -> Array:
        expansion = self._sparse if is_sparse(block) else self._dense
        scores = expansion.scores(block, missing)
        step = max(1, 2 * DENSE_CELLS // scores.size)
        for start in range(0, len(expansion.unsafe), step):
            columns = expansion.unsafe[start : start + step]
            x = block[:, columns].toarray() if is_sparse(block) else block[:, columns]
            densities = self.log_density(x, columns)
            scores += (densities if missing is None else np.where(np.isnan(x), 0, densities)).sum(axis=2)
        return scores

    def scorer(self, data: Matrix) -> Callable[[slice], Scores]:
        self.check()

        def score(rows: slice) -> Scores:
            block = without_duplicates(block_of(data, rows))
            with np.errstate(over="ignore", invalid="ignore"):
                scores = self._scores(block, None)
                # A missing or infinite cell spoils its row's score, which is far cheaper to look at.
                if not np.isfinite(scores).all():
                    scores = self._scores(block, missing_cells(block, rows, signed=True))
                    if not np.isfinite(scores).all():
                        size = np.abs(cells_of(block))
                        refuse_cells(
                            block, rows, size == np.nanmax(size), "lie within 1e150 sds of each class"
                        )
            return Scores(scores)

        return score

    def terms(self, row: Matrix) -> Terms:
        x = (row.toarray() if is_sparse(row) else row)[0].astype(np.float64)
        kept = self.used & ~np.isnan(x)
        skipped = [(j, "missing" if self.used[j] else "constant") for j in np.flatnonzero(~kept).tolist()]
        columns = np.flatnonzero(kept)
        return Terms(columns, x[kept].tolist(), Scores(self.log_density(x[kept], columns)[:, 0]), skipped)

    def contrast(self, k: int, rest: Array) -> Contrast:
        self.check()
        mean = rest @ self.mean
        variance = rest @ (self.variance + (self.mean - mean) ** 2)
        ratio, gap = self.variance[k] / variance, (self.mean[k] - mean) ** 2 / variance
        signs = [f"near {value:.4g}" for value in self.mean[k]]
        evidence = (gap - np.log(ratio)) / 2
        return Contrast(signs, evidence * self.used, (evidence + (ratio - 1) / 2) * self.used)
