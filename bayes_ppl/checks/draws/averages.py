"""Averages that are zero for right draws, their standard errors, and the bound on them all."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import reduce
from typing import NamedTuple

import numpy as np

from bayes_ppl.checks.draws.mixing import ess_of_mean
from bayes_ppl.checks.result import Kind
from bayes_ppl.core.inputs import Array

#: A bound is an estimate plus this many standard errors.
STANDARD_ERRORS = 3.0
#: Up to this many elements, every pair is tested; beyond it, neighbours and about as many other pairs.
ALL_PAIRS = 1000
#: How the first two polynomials respond to a Normal's shift, in sds, and to the log of its spread.
SLOPES = {1: np.sqrt(3 / np.pi), 2: np.sqrt(15) / np.pi}
#: Of the many cross-products, this many of the largest get an effective sample size and a test.
_SHORTLIST = 48


class Scope(IntEnum):
    """How much of the posterior an average looks at. A fault in a narrow scope echoes in the wider ones."""

    MARGINAL, CONDITIONAL, VARIABLE, POSTERIOR = range(4)


class Subject(NamedTuple):
    """What one series of scores is about."""

    #: The element or variable to blame.
    label: str
    #: The same in a sentence, such as "the elements of theta given mu".
    phrase: str
    #: The variable that it belongs to.
    variable: str = ""
    #: The elements and variables whose own faults would explain one here.
    explained_by: tuple[str, ...] = ()


#: Words a fault, given its subject's phrase and its average in posterior sds.
type Words = Callable[[str, float], str]


@dataclass(frozen=True, eq=False)
class Averages:
    """A family of averages of one kind, each with its standard error and effective sample size.

    ``weight`` is the family's share of the false alarms, split evenly over its ``tests``. Dividing an average
    by ``slope`` turns it into posterior sds. ``degree`` is that of the polynomial, and 0 for a product.
    """

    kind: Kind
    subjects: Sequence[Subject]
    mean: Array
    error: Array
    ess: Array
    weight: float
    tests: int
    words: Words
    scope: Scope
    degree: int
    slope: float = 1.0


def averages(
    kind: Kind,
    subjects: Sequence[Subject],
    series: Array,
    words: Words,
    *,
    weight: float,
    scope: Scope,
    degree: int,
    variance: Array | float = 1.0,
    floor: Array | float = 0.0,
    tests: int | None = None,
    other: Array | None = None,
) -> Averages:
    """Average (element, chain, draw) ``series`` of at most ``variance``; ``floor`` adds to that of a mean.

    The averages of any ``other`` series, from independent chains, are taken away.
    """
    ess = np.minimum(ess_of_mean(series), 2 * series[0].size)
    mean, error = series.mean(axis=(1, 2), dtype=float), np.sqrt(variance / ess + floor)
    if other is not None:
        theirs = np.minimum(ess_of_mean(other), 2 * other[0].size)
        mean, error = mean - other.mean(axis=(1, 2), dtype=float), np.sqrt(error**2 + variance / theirs)
        # Welch and Satterthwaite's rule for the precision of a sum of two variances.
        ess = (1 / ess + 1 / theirs) ** 2 / (ess**-3.0 + theirs**-3.0)
    tests, slope = tests or len(subjects), SLOPES.get(degree, 1.0)
    return Averages(kind, subjects, mean, error, ess, weight, tests, words, scope, degree, slope)


def cross_products(
    subjects: Sequence[Subject], scores: Array, sums: int, weight: float, other: Array | None = None
) -> Averages:
    """Average products of two series' polynomials; ``scores`` is (2, series, chain, draw), as is ``other``.

    Each is first centred in place, so that two wrong marginals do not pass for dependence. The first
    ``sums`` series sum over a variable, and are not paired with its elements.
    """
    size = len(subjects)
    sides = [np.subtract(x, x.mean(axis=(2, 3), keepdims=True), x) for x in (scores, other) if x is not None]
    anchors = min(size, max(1, (ALL_PAIRS + sums) ** 2 // size))
    rows, columns = np.triu_indices(anchors, 1, size)

    def means(side: Array) -> Array:
        flat = side.reshape(2, size, -1)
        head = flat[:, :anchors].reshape(2 * anchors, -1)
        far = (head @ flat.reshape(2 * size, -1).T).reshape(2, anchors, 2, size)[:, rows, :, columns]
        near = np.einsum("aid,bid->iab", flat[:, anchors:-1], flat[:, anchors + 1 :])
        return np.concatenate([far, near]) / flat.shape[2]

    first = np.append(rows, np.arange(anchors, size - 1))
    second = np.append(columns, np.arange(anchors + 1, size))
    owner = np.unique([subject.variable for subject in subjects], return_inverse=True)[1]
    apart = (first >= sums) | (owner[first] != owner[second])
    first, second, sizes = first[apart], second[apart], np.abs(reduce(np.subtract, map(means, sides))[apart])

    largest = np.argpartition(-sizes, min(_SHORTLIST, sizes.size - 1), axis=None)[:_SHORTLIST]
    pair, a, b = np.unravel_index(largest, sizes.shape)
    factors = [(side[a, first[pair]], side[b, second[pair]]) for side in sides]
    products = [x * y for x, y in factors]
    # Against an exact posterior the two factors are independent; against other draws they need not be.
    variances = [x.var(axis=(1, 2)) * y.var(axis=(1, 2)) for x, y in factors]
    variances += [] if other is None else [np.mean([x.var(axis=(1, 2)) for x in products], axis=0)]

    def words(phrase: str, size: float) -> str:
        return f"{phrase} do not vary together as they should: a correlation is off by {abs(size):.2g}"

    return averages(
        "dependence",
        [_both(subjects[i], subjects[j]) for i, j in zip(first[pair], second[pair], strict=True)],
        products[0],
        words,
        weight=weight,
        scope=Scope.CONDITIONAL,
        degree=0,
        variance=np.max(variances, axis=0, initial=1),
        tests=sizes.size,
        other=None if other is None else products[1],
    )


def _both(one: Subject, other: Subject) -> Subject:
    if one.label == other.label:
        return one._replace(phrase=f"The elements of {one.label}")
    phrase = f"The draws of {one.phrase} and {other.phrase}"
    return Subject(f"{one.label} and {other.label}", phrase, "", one.explained_by + other.explained_by)


def bound(families: Sequence[Averages]) -> tuple[float, str]:
    """Return the largest error, in posterior sds, that the averages leave plausible, and whose it is."""
    worst = (0.0, "")
    for family in families:
        limits = (np.abs(family.mean) + STANDARD_ERRORS * family.error) / family.slope
        limits = np.where(np.isnan(limits), np.inf, limits)
        whose = family.subjects[int(np.argmax(limits))].label
        worst = max(worst, (float(limits.max()), f"{family.kind} of {whose}"))
    return worst
