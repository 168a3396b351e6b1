"""Correct models on varied random data, for ``compare`` with its real samplers."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

import bayes_ppl as bp


def _size(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _rate(rng: np.random.Generator) -> bp.Model:
    trials = int(_size(rng, 1, 1e7))
    successes = rng.binomial(trials, rng.beta(0.7, 0.7))
    return bp.BetaBinomial(
        successes=successes, trials=trials, alpha=_size(rng, 0.5, 30), beta=_size(rng, 0.5, 30)
    )


def _values(rng: np.random.Generator) -> tuple[np.ndarray, float]:
    sd = _size(rng, 1e-4, 1e4)
    return sd * rng.normal(rng.normal(0, 30), 1, int(_size(rng, 3, 1000))), sd


def _mean(rng: np.random.Generator) -> bp.Model:
    x, sd = _values(rng)
    return bp.GaussianMean(x=x, noise_sd=sd)


def _gaussian(rng: np.random.Generator) -> bp.Model:
    return bp.Gaussian(x=_values(rng)[0])


def _arms(rng: np.random.Generator) -> bp.Model:
    trials = [int(_size(rng, 5, 1e6)) for _ in range(rng.choice([2, 5]))]
    return bp.ABTest(successes=rng.binomial(trials, rng.beta(2, 8)), trials=trials)


def _groups(rng: np.random.Generator) -> bp.Model:
    trials = rng.integers(5, 200, rng.integers(4, 25))
    mean, concentration = rng.uniform(0.1, 0.9), _size(rng, 3, 1000)
    rates = rng.beta(mean * concentration, (1 - mean) * concentration, len(trials))
    return bp.HierarchicalBinomial(
        successes=rng.binomial(trials, rates), trials=trials, prior=str(rng.choice(["uniform", "bda3"]))
    )


def _series(rng: np.random.Generator) -> bp.Model:
    length, sd = int(rng.integers(20, 150)), _size(rng, 1e-3, 1e3)
    shifted = np.arange(length) >= rng.integers(1, length)
    return bp.ChangePoint(x=sd * rng.normal(rng.uniform(0, 3) * shifted), noise_sd=sd)


#: How to draw each kind of model, and its share of the runs.
FAMILIES: dict[str, tuple[Callable[[np.random.Generator], bp.Model], float]] = {
    "BetaBinomial": (_rate, 0.25),
    "GaussianMean": (_mean, 0.2),
    "Gaussian": (_gaussian, 0.15),
    "ABTest": (_arms, 0.2),
    "HierarchicalBinomial": (_groups, 0.1),
    "ChangePoint": (_series, 0.1),
}
