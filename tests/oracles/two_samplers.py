"""Pairs of runs whose distributions are known to be the same, or to differ in a known way."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import special

from bayes_ppl.core.inputs import Array
from tests.oracles.chains import TARGETS, normal_scores

type Draws = dict[str, Array]
#: Turns standard Normal chains of (chain, draw, 12) into draws.
type Shaping = Callable[[Array], Draws]


def _marginal(name: str) -> Shaping:
    return lambda z: {"x": TARGETS[name].ppf(special.ndtr(z[..., 0]))}


def correlated(z: Array, correlation: float = 0.99) -> Draws:
    """Return two standard Normals."""
    return {"x": z[..., 0], "y": correlation * z[..., 0] + np.sqrt(1 - correlation**2) * z[..., 1]}


def funnel(z: Array) -> Draws:
    """Return a hierarchy's mean, scale and ten effects."""
    mu, tau = z[..., 0], np.exp(z[..., 1])
    return {"mu": mu, "tau": tau, "theta": mu[..., None] + tau[..., None] * z[..., 2:]}


def shares(z: Array) -> Draws:
    """Return shares that sum to one."""
    return {"p": special.softmax(z[..., :4], axis=-1)}


def normals(z: Array) -> Draws:
    """Return the Normals as they are."""
    return {"x": z}


RIGHT: dict[str, Shaping] = {
    **{name: _marginal(name) for name in ("Normal", "log-normal, sd 2", "Cauchy", "Bernoulli(0.03)")},
    "two Normals with correlation 0.99": correlated,
    "a funnel of 12": funnel,
    "4 shares": shares,
}


def _independent_scale(z: Array) -> Draws:
    return funnel(z) | {"tau": np.exp(z[::-1, ::-1, 1])}


def _common_factor(z: Array) -> Draws:
    return {"x": np.sqrt(0.97) * z + np.sqrt(0.03) * z[::-1, ::-1, :1]}


#: Each fault: the wrong draws, and the right ones.
WRONG: dict[str, tuple[Shaping, Shaping]] = {
    "mean off by 0.2 sd": (lambda z: {"x": z[..., 0] + 0.2}, RIGHT["Normal"]),
    "sd off by +12%": (lambda z: {"x": 1.12 * z[..., 0]}, RIGHT["Normal"]),
    "correlation 0.15 for 0": (lambda z: correlated(z, 0.15), lambda z: correlated(z, 0.0)),
    "correlation 0.985 for 0.99": (lambda z: correlated(z, 0.985), correlated),
    "a funnel's scale independent of its effects": (_independent_scale, funnel),
    "12 Normals with correlation 0.03 for 0": (_common_factor, normals),
}


def run(
    rng: np.random.Generator, shaping: Shaping, lag: float = 0.4, length: int = 1000, size: int = 12
) -> Draws:
    """Return four chains with the lag-1 correlation ``lag``."""
    return shaping(normal_scores(rng, lag, (4, length, size)))
