"""The worst errors of the conjugate pairs against mpmath: ``python -m benchmarks.accuracy_catalogue``.

Counts run from 0 to 1e12, priors from 1e-3 to 1e9, offsets to 1e9 and scales from 1e-9 to 1e9. A log is
measured against the larger of 1 and its size; a mean against the larger of its size and the posterior sd.
"""

from __future__ import annotations

from collections.abc import Iterator

import mpmath as mp
import numpy as np

import bayes_ppl as bp
from benchmarks.timing import Accuracy, report
from tests.oracles.conjugate_cases import FIELDS, Case
from tests.oracles.conjugate_errors import TOLERANCES, errors


def rows(cases: int = 100, seed: int = 0) -> Iterator[Accuracy]:
    """Yield the worst error of each quantity of each pair."""
    for name, fields in FIELDS.items():
        rng, found, refused = np.random.default_rng(seed), [], 0
        for _ in range(cases):
            try:
                with mp.workdps(120):
                    found.append(errors(bp.models.find(name)(**fields(Case(rng, int(rng.integers(3, 12)))))))
            except bp.InputError:
                refused += 1
        for quantity in found[0]:
            worst = float(np.max([each[quantity] for each in found]))
            yield Accuracy(name, quantity, cases, worst, TOLERANCES[quantity], refused)


if __name__ == "__main__":
    report(rows())
