"""A/B tests between arms of known means and unlike shapes, and between batches that confound the arms."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

import bayes_ppl as bp
from bayes_ppl.core.inputs import Array

type Shape = Callable[[np.random.Generator, int], Array]


def _gamma(shape: float) -> Shape:
    return lambda rng, size: rng.gamma(shape, 1 / shape, size)


def _log_normal(sd: float) -> Shape:
    return lambda rng, size: rng.lognormal(-sd * sd / 2, sd, size)


def _weibull(shape: float) -> Shape:
    return lambda rng, size: rng.weibull(shape, size) / special.gamma(1 + 1 / shape)


#: Positive amounts of mean 1.
SHAPES: dict[str, Shape] = {
    **{f"Gamma({shape})": _gamma(shape) for shape in (0.3, 1, 4)},
    **{f"LogNormal({sd})": _log_normal(sd) for sd in (0.3, 1, 1.5)},
    **{f"Weibull({shape})": _weibull(shape) for shape in (0.7, 2)},
    "Lomax(3)": lambda rng, size: 2 * rng.pareto(3, size),
    "uniform": lambda rng, size: rng.uniform(0, 2, size),
    "three prices": lambda rng, size: rng.choice([5, 20, 100], size, p=[0.7, 0.25, 0.05]) / 13.5,
    "two humps": lambda rng, size: rng.gamma(10, 0.1, size) * rng.choice([0.5, 5.5], size, p=[0.9, 0.1]),
}


def experiment(
    kind: str, shapes: tuple[str, str], size: int, rng: np.random.Generator, lift: float = 0, **settings: Any
) -> Any:
    """Return a model of two arms with about ``size`` amounts each, the second's mean higher by ``lift``."""
    rows = 10 * size if kind == "revenue" else size
    x = np.concatenate([SHAPES[shapes[0]](rng, rows), (1 + lift) * SHAPES[shapes[1]](rng, rows)])
    common: dict[str, Any] = {"arms": np.repeat([0, 1], rows), "comparison_draws": 2000, **settings}
    if kind == "revenue":
        return bp.ABRevenue(x=50 * x * (rng.random(2 * rows) < 0.1), **common)
    if kind == "counts":
        return bp.ABCounts(counts=rng.poisson(3 * x), **common)
    if kind == "censored":
        return bp.ABWaiting(x=np.minimum(x, 2), censored=x > 2, **common)
    return {"log-normal": bp.ABLogNormal, "normal": bp.ABNormal, "waiting": bp.ABWaiting}[kind](x=x, **common)


def ramp(batches: int, rng: np.random.Generator, lift: float = 0) -> dict[str, Any]:
    """Return rows in which the rate doubles while the new arm's share of 2,000 users goes from 5% to 50%."""
    rates, share = np.linspace(0.05, 0.1, batches), np.linspace(0.05, 0.5, batches)
    trials = np.rint(2000 * np.column_stack([1 - share, share])).astype(int)
    successes = rng.binomial(trials, rates[:, None] * [1, 1 + lift])
    return {"successes": successes.ravel(), "trials": trials.ravel(), "arms": ["old", "new"] * batches}


def chosen(models: Any) -> Array:
    """Return the share of ``models`` that recommend choosing each of their two arms."""
    advice = [(model.solve().recommendation, model.names) for model in models]
    return np.mean(
        [[each.action == "choose" and each.arm == arm for arm in arms] for each, arms in advice], axis=0
    )
