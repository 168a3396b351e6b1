"""The change-point models against 80-digit arithmetic on the textbook formulas."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

import bayes_ppl as bp
from bayes_ppl.models.change_point.segments import MOST_ROUNDING
from benchmarks.timing import Accuracy, report
from tests.oracles.series import errors, hard_case


def rows(cases: int = 200) -> Iterator[Accuracy]:
    """Yield the worst errors of each model."""
    for name in (name for name in bp.models.names() if "change" in name and "multivariate" not in name):
        rng, found = np.random.default_rng(0), []
        for _ in range(cases):
            try:
                found.append(errors(hard_case(name, rng)))
            except bp.InputError:
                continue
        probability, evidence = np.max(found, axis=0)
        # A probability's tolerance is the most rounding that these models let through before they refuse.
        yield Accuracy(name, "change probability", cases, probability, MOST_ROUNDING, cases - len(found))
        yield Accuracy(name, "log evidence (relative)", cases, evidence, 1e-8, cases - len(found))


if __name__ == "__main__":
    report(rows())
