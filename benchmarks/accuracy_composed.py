"""The evidence of the models that put one conjugate pair in each arm or class, against mpmath."""

from __future__ import annotations

from collections.abc import Iterator

from benchmarks.timing import Accuracy, report
from tests.oracles.composed import MAKERS, TOLERANCE, errors


def rows(cases: int = 100) -> Iterator[Accuracy]:
    """Yield each model's worst error in the log evidence."""
    for name in MAKERS:
        found = errors(name, cases)
        yield Accuracy(name, "log evidence", cases, max(found), TOLERANCE, refused=cases - len(found))


if __name__ == "__main__":
    report(rows())
