"""Draws of many elements, right or with a fault that no one element or pair shows well.

Each case takes a generator and a number of elements, and returns draws with the claim to hold them against.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special, stats

from tests.oracles.chains import normal_scores

type Pair = tuple[dict[str, Any], dict[str, Any]]


def _noise(rng: np.random.Generator, *shape: int, correlation: float = 0.0) -> Any:
    return normal_scores(rng, correlation, (4, 1000, *shape))


def _normals(x: Any) -> Pair:
    return {"x": x}, {"x": stats.norm(np.zeros(x.shape[2:]))}


def hierarchy(rng: np.random.Generator, size: int, correlation: float = 0.0, fixed: bool = False) -> Pair:
    """mu ~ N(0, 10), theta ~ N(mu, 1) and y ~ N(theta, 1); if ``fixed``, theta is drawn given mu's mean."""
    y, variance = rng.normal(1, 2**0.5, size), 1 / (size / 2 + 0.01)
    mean = variance * y.sum() / 2
    mu = mean + variance**0.5 * _noise(rng, correlation=correlation)
    theta = (y + (mean if fixed else mu[..., None])) / 2 + _noise(rng, size, correlation=correlation) / 2**0.5
    claim = {"mu": stats.norm(mean, variance**0.5), "theta": lambda mu: stats.norm((y + mu) / 2, 0.5**0.5)}
    return {"mu": mu, "theta": theta}, claim


def correlated(rng: np.random.Generator, size: int, correlation: float = 0.0, between: float = 0.9) -> Pair:
    """A Normal vector whose neighbouring elements have the correlation ``between``."""
    covariance = between ** np.abs(np.subtract.outer(np.arange(size), np.arange(size)))
    x = _noise(rng, size, correlation=correlation) @ np.linalg.cholesky(covariance).T
    return {"x": x}, {"x": stats.multivariate_normal(np.zeros(size), covariance)}


def coins(rng: np.random.Generator, size: int, correlation: float = 0.0) -> Pair:
    """Independent Bernoulli(0.2) elements."""
    heads = special.ndtr(_noise(rng, size, correlation=correlation)) < 0.2
    return {"x": heads.astype(int)}, {"x": stats.bernoulli(np.full(size, 0.2))}


def fixed_mean(rng: np.random.Generator, size: int) -> Pair:
    """Groups drawn given a fixed population mean."""
    return hierarchy(rng, size, fixed=True)


def sum_to_zero(rng: np.random.Generator, size: int) -> Pair:
    """Normals forced to sum to 0."""
    x = _noise(rng, size)
    return _normals(x - x.mean(axis=2, keepdims=True))


def sphere(rng: np.random.Generator, size: int) -> Pair:
    """Normals forced onto a sphere."""
    x = _noise(rng, size)
    return _normals(x / np.sqrt(np.mean(x**2, axis=2, keepdims=True)))


def contrast(rng: np.random.Generator, size: int) -> Pair:
    """Normals with a random contrast forced to 0."""
    x, weights = _noise(rng, size), rng.standard_normal(size)
    weights -= weights.mean()
    return _normals(x - (x @ weights)[..., None] * weights / (weights @ weights))


def loop_to_zero(rng: np.random.Generator, size: int) -> Pair:
    """Separate variables forced to sum to 0."""
    x = sum_to_zero(rng, size)[0]["x"]
    return {f"x{i}": x[..., i] for i in range(size)}, dict.fromkeys(
        (f"x{i}" for i in range(size)), stats.norm()
    )


def fixed_total(rng: np.random.Generator, size: int) -> Pair:
    """Coins with a fixed number of heads."""
    heads = np.broadcast_to(np.arange(size) < size // 2, (4, 1000, size)).astype(int)
    return {"x": rng.permuted(heads, axis=2)}, {"x": stats.bernoulli(np.full(size, 0.5))}


RIGHT: dict[str, Callable[..., Pair]] = {
    "groups and their mean": hierarchy,
    "correlated Normals": correlated,
    "coins": coins,
}
THIN_FAULTS = (fixed_mean, sum_to_zero, sphere, contrast, loop_to_zero, fixed_total)
