"""The errors of ``derive``: ``python -m benchmarks.accuracy_derive``."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

import bayes_ppl as bp
from benchmarks.speed_derive import OUTSIDE
from benchmarks.timing import Accuracy, report
from tests.oracles import disguised, posteriordb, uncatalogued

CASES = (
    "student_t",
    "logistic",
    "gamma_shape_and_rate",
    "poisson_gamma",
    "varying_intercepts",
    "varying_slopes",
    "local_level",
)
SEEDS = range(1000, 1150)


def _posteriordb() -> Accuracy:
    worst, refused = 0.0, 0
    for name in posteriordb.MODELS:
        model, reference = posteriordb.load(OUTSIDE, name)
        try:
            truth = bp.derive(model)
        except bp.DeriveError:
            refused += 1
            continue
        for (variable, index), known in reference.items():
            worst = max(worst, abs(np.asarray(truth[variable].mean())[index] - known["mean"]) / known["mcse"])
    return Accuracy(
        "posteriordb", "means, in the reference's standard errors", len(posteriordb.MODELS), worst, 4, refused
    )


def rows() -> Iterator[Accuracy]:
    """Hold it against published draws, marginal likelihoods that are written by hand, and brute force."""
    if OUTSIDE.is_dir():
        yield _posteriordb()
    for case in CASES:
        model, reference = getattr(uncatalogued, case)(seed=100)
        error = uncatalogued.worst_error(bp.derive(model), reference())
        yield Accuracy(case.replace("_", " "), "log evidence; means in sds", 1, error, 1e-6)
    found = [disguised.errors(seed) for seed in SEEDS]
    worst = max(each[0] for each in found if each)
    yield Accuracy(
        "random models in disguise", "error over stated error", len(found), worst, 1, found.count(None)
    )


if __name__ == "__main__":
    report(rows())
