"""Claims for vectors, right but for elements that are chosen at random."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pymc as pm
from scipy import stats

#: Given the elements to spoil and a generator, returns the claim for ``x``.
type Spoiler = Callable[[np.ndarray, np.random.Generator], Any]


def _errors(size: int, wrong: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return 0 but for the ``wrong`` elements, which get 0.001 to 3, of either sign."""
    errors = np.zeros(size)
    errors[wrong] = rng.choice([-1, 1], len(wrong)) * 10 ** rng.uniform(-3, np.log10(3), len(wrong))
    return errors


def _moved(mean, covariance, wrong, rng):
    """Move the means of the ``wrong`` elements, in sds, or stretch those elements."""
    errors, sds = _errors(len(mean), wrong, rng), np.sqrt(np.diag(covariance))
    if rng.random() < 0.5:
        return mean + errors * sds, covariance
    return mean, covariance * np.outer(np.exp(errors / 3), np.exp(errors / 3))


def _normals(size, rng) -> Spoiler:
    y, noise = rng.normal(size=size), rng.uniform(0.2, 3, size)
    pm.Normal("y", pm.Normal("x", shape=size), noise, observed=y)
    variances = 1 / (1 + noise**-2)

    def claim(wrong, rng):
        mean, covariance = _moved(variances * y / noise**2, np.diag(variances), wrong, rng)
        return stats.norm(mean, np.sqrt(np.diag(covariance)))

    return claim


def _rates(size, rng) -> Spoiler:
    trials = rng.integers(1, 500, size)
    successes = rng.binomial(trials, 0.2)
    pm.Binomial("y", trials, pm.Beta("x", 1, 1, shape=size), observed=successes)
    return lambda wrong, rng: stats.beta(
        (1 + successes) * np.exp(_errors(size, wrong, rng) / 3), 1 + trials - successes
    )


def _labels(size, rng) -> Spoiler:
    y = rng.normal(1, 1.5, size)
    pm.Normal("y", 2 * pm.Bernoulli("x", 0.5, shape=size), 1, observed=y)
    return lambda wrong, rng: stats.bernoulli(stats.logistic.cdf(2 * y - 2 + _errors(size, wrong, rng)))


def _random_walk(size, rng) -> Spoiler:
    y = np.cumsum(rng.normal(size=size))
    pm.Normal("y", pm.GaussianRandomWalk("x", init_dist=pm.Normal.dist(), shape=size), 3, observed=y)
    steps = np.eye(size) - np.eye(size, k=-1)
    covariance = np.linalg.inv(steps.T @ steps + np.eye(size) / 9)
    return lambda wrong, rng: stats.multivariate_normal(*_moved(covariance @ y / 9, covariance, wrong, rng))


def _regression(size, rng) -> Spoiler:
    design = rng.normal(size=(size + 10, size)) + 2 * rng.normal(size=(size + 10, 1))
    y = design @ rng.normal(size=size)
    pm.Normal("y", pm.Normal("x", shape=size) @ design.T, 1, observed=y)
    covariance = np.linalg.inv(design.T @ design + np.eye(size))
    return lambda wrong, rng: stats.multivariate_normal(
        *_moved(covariance @ design.T @ y, covariance, wrong, rng)
    )


def _shares(size, rng) -> Spoiler:
    counts = rng.poisson(8, size)
    pm.Multinomial("y", counts.sum(), pm.Dirichlet("x", np.ones(size)), observed=counts)
    return lambda wrong, rng: stats.dirichlet((1 + counts) * np.exp(_errors(size, wrong, rng) / 3))


VECTORS = {
    "independent Normals": _normals,
    "independent Betas": _rates,
    "independent Bernoullis": _labels,
    "a smoothed random walk": _random_walk,
    "correlated regression coefficients": _regression,
    "a Dirichlet": _shares,
}


@cache
def vector(kind: str, size: int) -> tuple[pm.Model, Spoiler]:
    """Return a model with one vector ``x``, and a function that gives claims for it."""
    with pm.Model() as model:
        return model, VECTORS[kind](size, np.random.default_rng(size))
