"""Averages that are zero for right draws: the test that any is not, and the bound on them all."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from bayes_ppl.checks.draws.diagnostics import ess_of_mean
from bayes_ppl.checks.result import Fault, Kind
from bayes_ppl.core.inputs import Array

#: The nominal rate of false alarms. The promise is 1%; the rest allows for error in each ESS.
ALPHA = 0.005
#: A bound is an estimate plus this many standard errors.
STANDARD_ERRORS = 3.0
#: Of the many cross-products, this many of the largest get an effective sample size and a test.
_SHORTLIST = 12
#: Up to this many elements, every pair is tested; beyond it, neighbours and about as many other pairs.
ALL_PAIRS = 1000


@dataclass(frozen=True, eq=False)
class Averages:
    """A family of averages of one kind, each with its standard error and effective sample size.

    ``weight`` is the family's share of ``ALPHA``, split evenly over its ``tests``. Dividing an average by
    ``slope`` turns it into posterior sds; with no slope it stays out of the bound.
    """

    kind: Kind
    labels: Sequence[str]
    mean: Array
    error: Array
    ess: Array
    weight: float
    slope: float | None
    tests: int
    #: Words the fault, given a label and its average in posterior sds.
    words: Callable[[str, float], str]


def averages(
    kind: Kind,
    labels: Sequence[str],
    series: Array,
    *,
    weight: float,
    slope: float,
    words: Callable[[str, float], str],
    floor: Array | float = 0.0,
    tests: int | None = None,
) -> Averages:
    """Average (element, chain, draw) ``series`` of variance at most 1; ``floor`` adds to each variance."""
    ess = np.minimum(ess_of_mean(series), 2 * series[0].size)
    error = np.sqrt(1 / ess + floor)
    return Averages(
        kind, labels, series.mean(axis=(1, 2)), error, ess, weight, slope, tests or len(labels), words
    )


def cross_products(labels: Sequence[str], scores: Array, weight: float) -> Averages:
    """Average products of two elements' polynomials; ``scores`` is (2, element, chain, draw)."""
    size = len(labels)
    flat = scores.reshape(2, size, -1)
    anchors = min(size, max(1, ALL_PAIRS**2 // size))
    means = np.tensordot(flat[:, :anchors], flat, axes=(2, 2)).transpose(1, 3, 0, 2)
    first, second = np.triu_indices(anchors, 1, size)
    near = np.einsum("aid,bid->iab", flat[:, anchors:-1], flat[:, anchors + 1 :])
    means = np.concatenate([means[first, second], near])
    first, second = (
        np.append(first, np.arange(anchors, size - 1)),
        np.append(second, np.arange(anchors + 1, size)),
    )

    largest = np.argpartition(-np.abs(means), min(_SHORTLIST, means.size - 1), axis=None)[:_SHORTLIST]
    pair, a, b = np.unravel_index(largest, means.shape)
    return averages(
        "dependence",
        [f"{labels[i]} and {labels[j]}" for i, j in zip(first[pair], second[pair], strict=True)],
        scores[a, first[pair]] * scores[b, second[pair]],
        weight=weight,
        slope=1.0,
        tests=means.size,
        words=lambda label, size: (
            f"The draws of {label} do not vary together as they should: a correlation is off by "
            f"{abs(size):.2g}"
        ),
    )


def judge(families: Sequence[Averages]) -> tuple[float, list[Fault]]:
    """Return the p-value of all families together, by weighted Bonferroni, and the worst fault in each.

    Student's t allows for the error in each effective sample size, whose relative variance is near 10 / ESS.
    """
    total = sum(family.weight for family in families)
    found = []
    for family in families:
        z = np.abs(family.mean) / family.error
        p = np.nan_to_num(2 * special.stdtr(np.maximum(family.ess / 5, 1), -z), nan=1.0)
        worst = int(np.lexsort((-z, p))[0])
        adjusted = min(1.0, float(p[worst]) * family.tests * total / family.weight)
        words = family.words(family.labels[worst], float(family.mean[worst]) / (family.slope or 1))
        fault = Fault(family.labels[worst], family.kind, f"{words} ({z[worst]:.1f} standard errors).")
        found.append((adjusted, -abs(family.mean[worst]), fault))
    failed = sorted((entry for entry in found if entry[0] < ALPHA), key=lambda entry: entry[1])
    faults: dict[tuple[str, Kind], Fault] = {}
    # A large shift also moves the scores for spread and shape, which then say nothing more.
    shifted = {fault.variable for _, size, fault in failed if fault.kind == "location" and -size > 0.5}
    for *_, fault in failed:
        if fault.kind == "location" or fault.variable not in shifted:
            faults.setdefault((fault.variable, fault.kind), fault)
    return min(entry[0] for entry in found), list(faults.values())


def bound(families: Sequence[Averages]) -> tuple[float, str]:
    """Return the largest error, in posterior sds, that the averages leave plausible, and whose it is."""
    worst = (0.0, "")
    for family in families:
        if family.slope:
            limits = np.nan_to_num(
                (np.abs(family.mean) + STANDARD_ERRORS * family.error) / family.slope,
                nan=np.inf,
                posinf=np.inf,
            )
            worst = max(
                worst, (float(limits.max()), f"{family.kind} of {family.labels[int(np.argmax(limits))]}")
            )
    return worst
