"""Models that are built from conjugate pairs, in high precision."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import mpmath as mp
import numpy as np

import bayes_ppl as bp
from bayes_ppl.core.inputs import Array

TOLERANCE = 1e-9
type Case = tuple[Callable[[], bp.Model], Any]


def _size(rng: np.random.Generator, low: float = -3, high: float = 9) -> float:
    return float(10 ** rng.uniform(low, high))


def _shares(counts: Array, alphas: list[float]) -> Any:
    """Return the log probability of one sequence with these counts, under a Dirichlet prior."""
    before = [mp.mpf(alpha) for alpha in alphas]
    after = [alpha + mp.mpf(float(count)) for alpha, count in zip(before, counts, strict=True)]
    rises = sum(mp.loggamma(new) - mp.loggamma(old) for new, old in zip(after, before, strict=True))
    return rises - mp.loggamma(sum(after)) + mp.loggamma(sum(before))


def _orderings(counts: Array) -> Any:
    whole = [int(count) for count in counts]
    return mp.loggamma(sum(whole) + 1) - sum(mp.loggamma(count + 1) for count in whole)


def _log_normal(x: Array, prior: dict[str, float]) -> Any:
    """Return the log evidence of log-normal values, one Student's t predictive at a time."""
    mean, count, shape, scale = map(mp.mpf, prior.values())
    total = mp.mpf(0)
    for value in map(mp.log, x.tolist()):
        grown = scale + count / (count + 1) * (value - mean) ** 2 / 2
        total += mp.loggamma(shape + 0.5) - mp.loggamma(shape) + shape * mp.log(scale / grown)
        total -= mp.log(2 * mp.pi * grown * (count + 1) / count) / 2 + value
        mean, count, shape, scale = mean + (value - mean) / (count + 1), count + 1, shape + 0.5, grown
    return total


def _counts(rng: np.random.Generator, rows: int) -> Array:
    return np.array(
        [rng.multinomial(int(_size(rng, -1, 12)), rng.dirichlet(np.ones(4))) for _ in range(rows)]
    )


def ratings(rng: np.random.Generator) -> Case:
    counts, alpha = _counts(rng, 3), _size(rng)
    return lambda: bp.ABRatings(counts=counts, alpha=alpha), sum(
        _orderings(row) + _shares(row, [alpha] * 4) for row in counts
    )


def documents(rng: np.random.Generator) -> Case:
    counts, alpha, labels = _counts(rng, 6), _size(rng), np.array(["a", "b"] * 3)
    classes = sum(_shares(counts[labels == label].sum(axis=0), [alpha] * 4) for label in "ab")
    return lambda: bp.MultinomialNaiveBayes(counts=counts, labels=labels, alpha=alpha), classes + sum(
        map(_orderings, counts)
    )


def _amounts(rng: np.random.Generator) -> tuple[Array, Array, dict[str, Any]]:
    arms = np.repeat(["a", "b"], [1 + int(_size(rng, 0, 2)), 1 + int(_size(rng, 0, 2))])
    x = _size(rng, -9, 9) * rng.lognormal(0, _size(rng, -3, 0.5), len(arms))
    prior = {
        "prior_mean": rng.normal(0, 10),
        "prior_count": _size(rng),
        "prior_shape": _size(rng),
        "prior_scale": _size(rng),
    }
    return x, arms, prior


def values(rng: np.random.Generator) -> Case:
    x, arms, prior = _amounts(rng)
    return lambda: bp.ABLogNormal(x=x, arms=arms, **prior), sum(
        _log_normal(x[arms == arm], prior) for arm in "ab"
    )


def revenue(rng: np.random.Generator) -> Case:
    x, arms, prior = _amounts(rng)
    x, alpha, beta = x * (rng.random(len(x)) < rng.random()), _size(rng), _size(rng)
    expected = sum(
        _log_normal(paid[paid > 0], prior)
        + _shares(np.array([np.sum(paid > 0), np.sum(paid == 0)]), [alpha, beta])
        for paid in (x[arms == arm] for arm in "ab")
    )
    return lambda: bp.ABRevenue(x=x, arms=arms, alpha=alpha, beta=beta, **prior), expected


MAKERS = {
    "ab-log-normal": values,
    "ab-ratings": ratings,
    "ab-revenue": revenue,
    "multinomial-naive-bayes": documents,
}


def errors(name: str, cases: int) -> list[float]:
    """Return the error in the log evidence of each case not refused, relative where that exceeds 1."""
    rng, found = np.random.default_rng(0), []
    for _ in range(cases):
        with mp.workdps(60):
            build, expected = MAKERS[name](rng)
        try:
            evidence = build().solve().log_evidence
        except bp.InputError:
            continue
        found.append(
            float(np.nan_to_num(float(abs(evidence - expected) / max(1, abs(expected))), nan=np.inf))
        )
    return found
