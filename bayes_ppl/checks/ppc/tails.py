"""Where real statistics fall among simulated ones."""

from __future__ import annotations

import numpy as np

from bayes_ppl.core.inputs import Array

#: Standard errors by which two engines must differ. Chance does that about once in a million comparisons.
_APART = 5


def mid_tails(values: Array) -> Array:
    """Return, for each value, the share of all values above it plus half the share tied with it.

    Values that differ only by rounding, such as sums taken in another order, are tied. NaN stays NaN.

    Examples
    --------
    >>> mid_tails(np.array([0.1 + 0.2, 0.3, 0.0, 1.0])).tolist()
    [0.5, 0.5, 0.875, 0.125]
    """
    defined = ~np.isnan(values)
    order = np.argsort(values)[: defined.sum()]
    ordered = values[order]
    finite = ordered[np.isfinite(ordered)]
    spread = finite[len(finite) * 3 // 4] - finite[len(finite) // 4] if len(finite) else 0.0
    slack = np.where(np.isfinite(ordered), 1e-10 * spread + 4 * np.finfo(float).eps * np.abs(ordered), 0)
    below = np.searchsorted(ordered, ordered - slack, side="left")
    at_most = np.searchsorted(ordered, ordered + slack, side="right")
    tails = np.full(len(values), np.nan)
    tails[order] = (2 * len(order) - below - at_most) / (2 * len(order))
    return tails


def adjusted(tails: Array) -> Array:
    """Return a two-sided p-value for each statistic that allows for all the others.

    ``tails`` has a row of ``mid_tails`` for each statistic, with the real data in column 0. The p-value is
    the share of data sets whose most extreme statistic is as extreme as this one is in the real data:
    the single-step minimum-p method of Westfall and Young (1993). A repeated statistic costs nothing.
    """
    # Rounding lets the two tails tie; a statistic that is undefined in a data set is not extreme there.
    extremes = np.nan_to_num(np.minimum(tails, 1 - tails), nan=0.5).round(12)
    return np.mean(extremes.min(axis=0) <= extremes[:, :1], axis=1)


def differ(independent: Array, chained: Array) -> bool:
    """Say whether two samples of a statistic differ by far more than chance, at a quartile or the median.

    ``chained`` may be autocorrelated, so its error comes from the means of consecutive batches.
    """
    pooled = mid_tails(np.concatenate([independent, chained]))
    above = pooled[:, None] < np.array([0.25, 0.5, 0.75])
    first, second = above[: len(independent)], above[len(independent) :]
    batches = np.array([batch.mean(axis=0) for batch in np.array_split(second, min(20, len(second)))])
    variance = above.var(axis=0)
    error = variance / len(first) + np.maximum(variance / len(second), batches.var(axis=0) / len(batches))
    return bool(np.any(np.abs(first.mean(axis=0) - second.mean(axis=0)) > _APART * np.sqrt(error)))
