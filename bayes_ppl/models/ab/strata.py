"""Comparing arms within strata, and telling when totals over batches would mislead (Simpson's paradox).

An arm's standardised metric is the mean of its metric in each stratum, under weights that all arms share.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from bayes_ppl.core.inputs import Array

#: In smaller cells, a posterior that lets every cell have its own rate is over 10% too narrow.
LEAST_CELL = 10
#: A bias under this many standard errors raises a 5% chance of a false win to no more than 8%.
_HARMLESS_SHIFT = 0.25
#: Batches that pair up are taken to differ past this z-score, and others below this p-value.
_PLAIN_SHIFT, _LEVEL = 2.0, 0.05
#: Rows are mostly listed batch by batch, so it takes a smaller p-value to doubt that.
_MISPAIRED_LEVEL = 0.01


@np.errstate(divide="ignore")
def harmonic(sizes: Array) -> Array:
    """Return each stratum's Mantel-Haenszel weight, unnormalised: 0 if an arm, on axis 0, is absent."""
    return 1 / (1 / sizes).sum(axis=0)


def too_thin(sizes: Array) -> bool:
    """Return whether the (arms, strata) cells that carry the weight are below ``LEAST_CELL`` on average."""
    weights = harmonic(sizes)
    return bool(LEAST_CELL * (1 - 1e-9) * (weights @ (1 / np.maximum(sizes.min(axis=0), 1))) > weights.sum())


@np.errstate(divide="ignore", invalid="ignore")
def confounded(
    pooled: Array, sizes: Array, standardised: Array, effective: Array, variance: Any, *, strict: bool = False
) -> Array:
    """Return whether standardising moves a difference between arms, on the last axis, by enough to matter.

    It must also change the leader, the highest arm, or be more than chance explains (Hausman's test).
    ``effective`` are the sample sizes that the standardised means are worth, and ``variance`` is that of one
    unit. With ``strict``, the shift must be half as plain again, whoever leads.
    """
    leader = pooled.argmax(axis=-1, keepdims=True)
    bias = pooled - standardised
    shift = np.abs(bias - np.take_along_axis(bias, leader, -1))
    noise = np.sqrt(variance * (1 / sizes + 1 / sizes[leader]))
    lost = np.maximum(1 / effective - 1 / sizes, 0)
    z = shift / np.sqrt(variance * (lost + lost[leader]))
    overtaken = standardised > np.take_along_axis(standardised, leader, -1)
    plain = z > 1.5 * _PLAIN_SHIFT if strict else (z > _PLAIN_SHIFT) | overtaken
    return ((shift > _HARMLESS_SHIFT * noise) & plain).any(axis=-1)


class Cells(NamedTuple):
    """The arm and stratum of each row. Arrays over cells are (arms, strata), or (arms,) without strata."""

    arms: tuple[str, ...]
    arm_of_row: Array
    #: Each row's place among the flattened cells.
    of_row: Array
    strata: tuple[str, ...] = ()
    #: The weight of each stratum; they sum to 1.
    weights: Any = None

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.arms), len(self.strata)) if self.strata else (len(self.arms),)

    @property
    def coords(self) -> dict[str, tuple[str, ...]]:
        return {"arm": self.arms, "stratum": self.strata} if self.strata else {"arm": self.arms}

    def joint(self, **factors: Any) -> dict[str, Any]:
        """Return the arguments of a ``Joint`` of these ``factors``, each with an element for each cell."""
        dims = {name: list(self.coords) for name in factors}
        return {"factors": factors, "dims": dims, "coords": self.coords}

    @property
    def prior_share(self) -> Any:
        """The share of an arm's prior that each stratum gets, so that more strata add no prior counts."""
        return np.where(self.weights > 0, self.weights, 1) if self.strata else 1.0

    def sums(self, data: Array) -> Any:
        """Return each cell's total over its rows, which are on the last axis."""
        size, stack = math.prod(self.shape), data.shape[:-1]
        count = math.prod(stack)
        codes = (np.arange(count)[:, None] * size + self.of_row).ravel() if stack else self.of_row
        return np.bincount(codes, data.ravel(), count * size).reshape(*stack, *self.shape)

    def by_arm(self, data: Array) -> Array:
        """Return each arm's total over its rows."""
        return self.sums(data).sum(axis=-1) if self.strata else self.sums(data)

    def spread(self, values: Array) -> Array:
        """Return, from draws of a value for each cell, the value that each row has."""
        return values.reshape(len(values), -1, *values.shape[1 + len(self.shape) :])[:, self.of_row]

    @np.errstate(divide="ignore", invalid="ignore")
    def means(self, totals: Array, sizes: Array) -> Array:
        """Return each arm's standardised mean, from the rows' ``totals`` and ``sizes``; NaN without data."""
        means = self.sums(totals) / self.sums(sizes)
        return means[..., self.weights > 0] @ self.weights[self.weights > 0] if self.strata else means

    @np.errstate(divide="ignore", invalid="ignore")
    def residuals(self, totals: Array, sizes: Array) -> Array:
        """Return stacked ``totals`` less their share of their cell's, over the root of their size."""
        return (totals - sizes * self.spread(self.sums(totals) / self.sums(sizes))) / np.sqrt(sizes)


def turns(arm_of_row: Array) -> Array | None:
    """Number each arm's rows from 0, so that they pair up; None unless all arms have as many."""
    counts = np.bincount(arm_of_row, minlength=1)
    if np.ptp(counts):
        return None
    turn = np.empty(len(arm_of_row), np.intp)
    turn[np.argsort(arm_of_row, kind="stable")] = np.tile(np.arange(counts[0]), len(counts))
    return turn


def paired(arm_of_row: Array, totals: Array, sizes: Array) -> tuple[Array, Array] | None:
    """Return (arms, batches) tables of rows paired by ``turns``; None if some batch lacks an arm."""
    if (turn := turns(arm_of_row)) is None:
        return None
    tables = np.zeros((2, int(arm_of_row.max()) + 1, turn.max() + 1))
    tables[:, arm_of_row, turn] = totals, sizes
    totals, sizes = tables[..., tables[1].any(axis=0)]
    return (totals, sizes) if sizes.size and sizes.all() else None


def standardise(totals: Array, sizes: Array) -> tuple[Array, Array]:
    """Return each arm's standardised mean in (arms, batches) tables, and the sample size that it is worth."""
    weights = harmonic(sizes) / harmonic(sizes).sum()
    return totals / sizes @ weights, 1 / (1 / sizes @ weights**2)


@np.errstate(divide="ignore", invalid="ignore")
def least_lead(means: Array, variances: Array, leader: Any) -> float:
    """Return the z-score of the ``leader`` over its closest rival."""
    return float(np.delete((means[leader] - means) / np.sqrt(variances[leader] + variances), leader).min())


def totals_mislead(totals: Array, sizes: Array, variance: float, *, strict: bool) -> bool:
    """Return whether the totals of (arms, batches) tables are ``confounded`` by the batches."""
    overall = sizes.sum(axis=1)
    pooled = totals.sum(axis=1) / overall
    return bool(confounded(pooled, overall, *standardise(totals, sizes), variance, strict=strict))


def mispaired(totals: Array, sizes: Array, variance: float) -> bool:
    """Return whether (arms, batches) tables may pair the wrong rows, so that their leader may be wrong.

    The gaps between arms must vary by more than chance, and the lead vanish if rows are paired by their rank.
    """
    if not variance or sizes.shape[1] < 2:
        return False
    means, (standardised, effective) = totals / sizes, standardise(totals, sizes)
    gaps = means - standardised[:, None]
    misfit = np.sum(sizes * np.square(gaps - np.average(gaps, axis=0, weights=sizes))) / variance
    if special.chdtrc(math.prod(count - 1 for count in sizes.shape), misfit) >= _MISPAIRED_LEVEL:
        return False
    order, leader = means.argsort(axis=1, kind="stable"), standardised.argmax()
    ranked, worth = standardise(*(np.take_along_axis(table, order, 1) for table in (totals, sizes)))
    lead = least_lead(standardised, variance / effective, leader)
    return least_lead(ranked, variance / worth, leader) < min(lead - _HARMLESS_SHIFT, _PLAIN_SHIFT)


def could_reverse(arm_of_row: Array, totals: Array, sizes: Array, variance: float) -> bool:
    """Return whether some pairing of these batches could put the highest arm behind.

    That needs an arm whose batches differ by more than chance, and a batch of the leader that is not ahead.
    """
    arm, totals, sizes = (column[sizes > 0] for column in (arm_of_row, totals, sizes))
    present, arm = np.unique(arm, return_inverse=True)
    if len(present) in (1, len(arm)) or not variance:
        return False
    pooled, means = np.bincount(arm, totals) / np.bincount(arm, sizes), totals / sizes
    pearson, leads = sizes @ np.square(means - pooled[arm]) / variance, arm == pooled.argmax()
    differ = special.chdtrc(len(arm) - len(present), pearson) < _LEVEL
    return bool(differ and means[leads].min() <= means[~leads].max())
