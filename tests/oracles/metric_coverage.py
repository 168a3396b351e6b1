"""How often the intervals of held-out metrics cover those of the final classifier on many new rows."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from bayes_ppl.core.inputs import Array
from bayes_ppl.decisions import Costs, evaluate
from bayes_ppl.naive_bayes import GaussianNB

#: Each design changes some arguments of ``sample``.
DESIGNS: dict[str, dict[str, Any]] = {
    "60 rows": {"units": 60},
    "500 rows": {"units": 500},
    "rare class": {"units": 400, "rate": 0.06},
    "few errors": {"units": 150, "gap": 2.2},
    "no signal": {"units": 200, "gap": 0},
    "three classes": {"units": 240, "classes": 3},
    "100 rows, each up to 9 times": {"units": 100, "most": 9, "copies": True},
    "25 groups": {"units": 25, "most": 30},
    "100 groups": {"units": 100, "most": 12},
}


def sample(
    rng: np.random.Generator,
    units: int,
    *,
    most: int = 1,
    copies: bool = False,
    rate: float = 0.4,
    gap: float = 0.9,
    classes: int = 2,
) -> tuple[Array, Array, Array]:
    """Return rows, classes and units. A unit has one class, and up to ``most`` rows that are much alike."""
    own = rng.integers(classes, size=units) if classes > 2 else 1 * (rng.random(units) < rate)
    own[: 4 * classes] = np.arange(4 * classes) % classes
    centres = gap * own[:, None] + rng.normal(0, 0.8, (units, 4)) + rng.normal(0, 0.5, (units, 1))
    unit = np.repeat(np.arange(units), rng.integers(1, most + 1, units))
    return centres[unit] + rng.normal(0, 0 if copies else 0.3, (len(unit), 4)), own[unit], unit


def covered(design: str, rng: np.random.Generator, calibration: str | None = None) -> dict[str, bool]:
    """Return, by metric, whether its interval covers the truth in one simulated evaluation."""
    settings = DESIGNS[design]
    X, y, unit = sample(rng, **settings)
    costs = None if "classes" in settings else Costs(false_positive=1, false_negative=2)
    groups = unit if "most" in settings and "copies" not in settings else None
    held = evaluate(GaussianNB(), X, y, groups=groups, costs=costs, calibration=calibration, seed=rng)
    X, y, _ = sample(rng, **settings | {"units": 20_000, "most": 1})
    new = dataclasses.replace(held, y=y, log_probabilities={"raw": held.model.predict_log_proba(X)})
    truth = new.scores()
    # An interval is NaN where the metric is, as for the precision if no row is flagged.
    return {
        name: not (truth[name] < low or truth[name] > high) for name, (low, high) in held.intervals().items()
    }
