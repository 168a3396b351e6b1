"""The speed of ``derive`` beside ``pm.sample``: ``python -m benchmarks.speed_derive``.

Each time includes reading the model's graph and every posterior mean. The peer's is with a warm disk cache.
"""

from __future__ import annotations

import dataclasses
import gc
import logging
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pymc as pm

import bayes_ppl as bp
from bayes_ppl.backends.pymc import cache
from benchmarks.timing import Row, report
from tests.oracles import posteriordb, uncatalogued

OUTSIDE = Path(__file__).resolve().parents[2] / "shared" / "data" / "outside"


def _derive(model: pm.Model) -> None:
    # Forget earlier models, so that every call builds its graph.
    vars(cache._local).clear()
    for marginal in bp.derive(model, progress=False).values():
        marginal.mean()


def _sample(model: pm.Model) -> None:
    pm.sample(model=model, chains=4, random_seed=0, progressbar=False, compute_convergence_checks=False)


def _once(work: Callable[[Any], object], model: pm.Model) -> float:
    gc.collect()
    start = time.perf_counter()
    work(model)
    return time.perf_counter() - start


def _beside(work: str, model: pm.Model, **targets: Any) -> Row:
    ours = statistics.median(_once(_derive, model) for _ in range(3))
    return Row(work, ours, "`pm.sample`", min(_once(_sample, model) for _ in range(2)), **targets)


def rows() -> Iterator[Row]:
    """Time the published models that it solves, if their data are at hand, then models of growing size."""
    _derive(uncatalogued.varying_intercepts(30, 100)[0])
    if OUTSIDE.is_dir():
        solved = [name for name in posteriordb.MODELS if name != "gp_pois_regr"]
        each = []
        for name in solved:
            each.append(row := _beside(f"posteriordb: {name}", posteriordb.load(OUTSIDE, name)[0]))
            yield row
        middle = statistics.median_low(
            (row.peer_seconds / row.seconds, i) for i, row in enumerate(each) if row.peer_seconds
        )
        yield dataclasses.replace(
            each[middle[1]], work="posteriordb: the model with the median speed-up", ratio=10
        )
    yield _beside("varying intercepts, 85 groups, 919 rows", uncatalogued.varying_intercepts()[0], ratio=2)
    alone = {
        "varying intercepts, 1,000 groups, 10,000 rows": partial(
            uncatalogued.varying_intercepts, 1000, 10_000
        ),
        "varying intercepts, 10,000 groups, 100,000 rows": partial(
            uncatalogued.varying_intercepts, 10_000, 100_000
        ),
        "Poisson-Gamma, 1,000 groups": partial(uncatalogued.poisson_gamma, 1000),
        "Poisson-Gamma, 10,000 groups": partial(uncatalogued.poisson_gamma, 10_000),
        "correlated intercepts and slopes, 12 groups": partial(uncatalogued.varying_slopes, correlated=True),
    }
    for work, build in alone.items():
        yield Row(work, _once(_derive, build()[0]))
    for form in ("centred", "non-centred"):
        model = uncatalogued.local_level(centred=form == "centred")[0]
        yield Row(f"local level, 1,000 points, {form}", _once(_derive, model), most_seconds=10)


if __name__ == "__main__":
    logging.getLogger("pymc").setLevel(logging.ERROR)
    report(rows())
