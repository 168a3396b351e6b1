"""Averages that are zero if two sets of chains come from one distribution.

Ranks among the pooled draws stand in for an exact CDF. Each average is then a difference between the two
sets, whose standard error comes from both effective sample sizes. Arrays are (element, chain, draw).
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from bayes_ppl.checks.draws import joint
from bayes_ppl.checks.draws.averages import ALL_PAIRS, Averages, Scope, Subject, averages, cross_products
from bayes_ppl.checks.draws.mixing import ranks
from bayes_ppl.checks.draws.scores import Spans
from bayes_ppl.core.inputs import Array
from bayes_ppl.distributions.empirical import reference_generator

type Pair[T] = tuple[T, T]

#: A covariance is fitted only with this many effective draws for each element.
_DRAWS_PER_ELEMENT = 5
#: Added to the diagonal of a covariance of normal scores, which ties between elements leave singular.
_RIDGE = 1e-4


def pooled(first: Array, second: Array) -> Pair[Spans]:
    """Return the span of the pooled ranks that each draw covers."""
    both = np.concatenate([x.reshape(len(x), -1) for x in (first, second)], axis=1)
    low, high = ranks(both)

    def parts(array: Array) -> Pair[Array]:
        one, other = np.split((array / both.shape[1]).astype(np.float32), [first[0].size], axis=1)
        return one.reshape(first.shape), other.reshape(second.shape)

    lows = parts(low + 0.5) if np.array_equal(low, high) else parts(low)
    highs = lows if np.array_equal(low, high) else parts(high + 1)
    return Spans(lows[0], highs[0]), Spans(lows[1], highs[1])


def scored(first: Array, second: Array, degrees: int = 2) -> Pair[Array]:
    """Return the polynomials of the pooled ranks, as (degree, element, chain, draw)."""
    one, other = pooled(first, second)
    return one.polynomials(degrees), other.polynomials(degrees)


def _sums(z: Pair[Array], rows: Array) -> Pair[Array]:
    """Return the polynomials of the sum of some normal scores, and of their sum of squares about it."""
    one, other = (np.stack([x[rows].sum(axis=0), x[rows].var(axis=0)]) for x in z)
    return scored(one, other)


def dependence(subjects: Sequence[Subject], spans: Pair[Spans], ess: float) -> list[Averages]:
    """Compare how the elements vary together. ``ess`` is the least effective sample size among them."""
    if len(subjects) < 2:
        return []
    rng = reference_generator()
    z = spans[0].normal(rng), spans[1].normal(rng)
    owners = np.array([subject.variable for subject in subjects])
    names, counts = np.unique(owners, return_counts=True)
    wholes = [Subject(name, name, name, (name,)) for name in names[counts >= joint.FEWEST_SUMMED].tolist()]
    sums = [_sums(z, owners == whole.variable) for whole in wholes]
    families = []
    if sums:
        one, other = (np.stack(side, axis=2) for side in zip(*sums, strict=True))
        families += joint.sum_families(wholes, one, Scope.VARIABLE, other)
    one, other = (np.concatenate([*(s[i] for s in sums), spans[i].polynomials(2)], axis=1) for i in (0, 1))
    paired = [*joint.sum_subjects(wholes), *(s._replace(explained_by=(s.label,)) for s in subjects)]
    families.append(cross_products(paired, one, 2 * len(wholes), 0.25, other))

    everything = joint.together(list(dict.fromkeys(owners.tolist())))
    if len(names) > 1 and len(subjects) >= joint.FEWEST_SUMMED:
        one, other = _sums(z, owners == owners)
        families += joint.sum_families([everything], one[:, :, None], Scope.POSTERIOR, other[:, :, None])
    if len(subjects) <= min(ALL_PAIRS, ess / _DRAWS_PER_ELEMENT):
        families += _directions(everything, z)
    return families


def _directions(subject: Subject, z: Pair[Array]) -> list[Averages]:
    """Test in each half of the chains the weighted sums that the other half suggests.

    Each element less its regression on the rest shows a fault that is small beside a strong correlation.
    So do the two sums whose spreads differ most between the sets.
    """
    size, halves = len(z[0]), [np.array_split(x, 2, axis=2) for x in z]
    found: list[tuple[Array, ...]] = []
    for fitted, tested in ((0, 1), (1, 0)):
        one, other = (np.cov(x[fitted].reshape(size, -1)) + _RIDGE * np.eye(size) for x in halves)
        weights = np.vstack([np.linalg.inv(one + other), linalg.eigh(one, other)[1][:, [0, -1]].T])
        sums = [np.tensordot(weights.astype(np.float32), x[tested], 1) for x in halves]
        distances = [np.sum(y[:size] * x[tested], axis=0)[None] for x, y in zip(halves, sums, strict=True)]
        found.insert(0, (*scored(sums[0], sums[1]), *scored(distances[0], distances[1], 1)))
    one, other, near, far = (np.concatenate(parts, axis=3) for parts in zip(*found, strict=True))
    varies = joint.saying(joint.APART + ": a weighted sum of them varies too {}", "much", "little")
    shifted = joint.saying(joint.APART + ": a weighted sum of them is off centre")
    distant = joint.saying(joint.APART + ": they lie too {} their usual relation", "far from", "close to")
    late, later = (x[1, size:, :, x.shape[3] // 2 + 1 :] for x in (one, other))
    tests = (
        (one[1, :size], other[1, :size], varies, 0.15, 2),
        (one[0, :size], other[0, :size], shifted, 0.05, 1),
        # The two halves may find the same extreme by the same chance, so only one half tests it.
        (late, later, varies, 0.05, 2),
        (near[0], far[0], distant, 0.05, 1),
    )
    return [
        averages(
            "dependence",
            [subject] * len(x),
            x,
            words,
            weight=weight,
            scope=Scope.POSTERIOR,
            degree=k,
            other=y,
        )
        for x, y, words, weight, k in tests
    ]


def log_densities(names: list[str], first: Array, second: Array) -> Averages:
    """Compare the model's log density at the two sets of draws, each given as (chain, draw)."""
    one, other = scored(first[None], second[None], 1)
    return joint.density_averages(names, one[0], other=other[0])
