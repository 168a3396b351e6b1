"""Models whose posteriors can be drawn from exactly, some of them beyond ``derive``."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special, stats

import bayes_ppl as bp
from bayes_ppl.core.inputs import Array
from tests.oracles.chains import normal_scores

#: Mixes 14 independent logistic variables, so that no conditional has a name and none is independent.
MIXING = np.eye(14) + 0.5 * np.eye(14, k=1) + 0.3 * np.eye(14, k=-2)
_UNMIXING = np.linalg.inv(MIXING)


def normal_model() -> Any:
    """Return a Normal sample's mean and variance under their conjugate prior, with the sd beside them."""

    def log_density(mu: Array, variance: Array) -> Array:
        return -7.5 * np.log(variance) - (7 + 4 * (mu - 1.5) ** 2 / 2) / variance

    start, bounds = {"mu": 0.0, "variance": 1.0}, {"variance": (0, None)}
    sd = lambda mu, variance: {"sd": variance**0.5}  # noqa: E731
    return bp.from_function(log_density, start, bounds, vectorised=True, deterministics=sd)


def normal_draws(rng: np.random.Generator, shift: float = 0.0, joint: bool = True) -> dict[str, Array]:
    """Return chains for it, whose mean may be off by ``shift`` sds, or independent of the variance."""
    first, second = normal_scores(rng, 0.4, (8, 1000)).reshape(2, 4, -1)
    variance = stats.invgamma.ppf(special.ndtr(first), 6, scale=7)
    given = variance if joint else variance[::-1]
    mu = 1.5 + np.sqrt(given / 4) * second + shift * np.sqrt(7 / 5 / 4)
    return {"mu": mu, "variance": variance, "sd": variance**0.5}


def tangled_model(gradient: bool = True) -> Any:
    """Return the model whose posterior is ``MIXING`` times logistic variables."""

    def log_density(x: Array) -> Array:
        z = x @ _UNMIXING.T
        return np.sum(special.log_expit(z) + special.log_expit(-z), axis=-1)

    def slopes(x: Array) -> dict[str, Array]:
        return {"x": -np.tanh(x @ _UNMIXING.T / 2) @ _UNMIXING}

    return bp.from_function(
        log_density, {"x": np.zeros(14)}, vectorised=True, gradient=slopes if gradient else None
    )


def tangled_draws(rng: np.random.Generator, shift: float = 0.0, joint: bool = True) -> dict[str, Array]:
    """Return chains for it, whose first element may be off by ``shift`` sds, or independent of the rest."""
    x = special.logit(special.ndtr(normal_scores(rng, 0.4, (4, 1000, 14)))) @ MIXING.T
    x[..., 0] = (x[..., 0] if joint else x[::-1, :, 0]) + shift * np.pi * np.sqrt(1.25 / 3)
    return {"x": x}
