"""The worst errors of the two hierarchies: ``python -m benchmarks.accuracy_groups``.

The Normal hierarchy and the Beta-Binomial likelihood are held against mpmath. Double integrals are too
slow there, so those are held against SciPy's adaptive quadrature.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

import bayes_ppl as bp
from bayes_ppl.numerics.trapezoid import TOLERANCE, QuadratureError
from benchmarks.timing import Accuracy, report
from tests.oracles.hierarchy_errors import (
    COUNTS,
    effect_errors,
    likelihood_errors,
    random_effects,
    random_rates,
    rate_errors,
)


def _worst(models: Sequence[Any], errors_of: Callable[[Any], dict[str, float]]) -> Iterator[Accuracy]:
    found: dict[str, list[float]] = {}
    refused = 0
    for model in models:
        try:
            for quantity, error in errors_of(model).items():
                found.setdefault(quantity, []).append(error)
        except QuadratureError:
            refused += 1
    for quantity, errors in found.items():
        name = type(models[0]).__name__
        yield Accuracy(name, quantity, len(errors) + refused, float(np.max(errors)), TOLERANCE, refused)


def rows() -> Iterator[Accuracy]:
    """Yield the worst error of each quantity of each hierarchy."""
    rng = np.random.default_rng(0)
    fixed = [bp.HierarchicalBinomial(successes=k, trials=n, prior=prior) for k, n, prior in COUNTS]
    yield from _worst(fixed, rate_errors)
    yield from _worst([random_rates(rng) for _ in range(100)], likelihood_errors)
    yield from _worst([random_effects(rng) for _ in range(40)], effect_errors)


if __name__ == "__main__":
    report(rows())
