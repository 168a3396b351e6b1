"""The worst errors of the A/B comparisons against high precision: ``python -m benchmarks.accuracy_ab``."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from benchmarks.timing import Accuracy, report
from tests.oracles.ab_errors import (
    FAMILIES,
    errors,
    lift_error,
    normal_error,
)


def rows() -> Iterator[Accuracy]:
    """Yield the worst errors over random inputs. A refusal would stop the run."""
    rng = np.random.default_rng(0)
    for name, makers in FAMILIES.items():
        found = np.array([errors(make(rng)) for make in makers for _ in range(100)])
        quantities = {"prob_best": 1e-9, "prob_best, relative": 1e-6, "expected_loss, relative": 1e-6}
        for (quantity, tolerance), worst in zip(quantities.items(), found.max(axis=0), strict=True):
            yield Accuracy(name, quantity, len(found), worst, tolerance)
    yield Accuracy(
        "ab-test, ab-counts", "level of a lift quantile", 60, max(lift_error(rng) for _ in range(60)), 1e-9
    )
    yield Accuracy("ab-normal", "prob_best", 15, max(normal_error(rng) for _ in range(15)), 1e-9)


if __name__ == "__main__":
    report(rows())
