"""Coverage and width of the population rate's 95% interval: ``python -m benchmarks.pooling_coverage``."""

from __future__ import annotations

import argparse
import itertools
from functools import partial
from typing import Any

import numpy as np

import bayes_ppl as bp
from bayes_ppl.core.progress import progress
from tests.oracles import pooled_grids as grids
from tests.oracles.hierarchy_errors import coverage

RATES, GROUPS = (1e-6, 1e-4, 1e-2, 0.5), (3, 10, 100)
#: The sd between groups as a share of m (1 - m), and the successes that a typical group expects.
DESIGNS = ((0.0, 10), (0.3, 10), (1.0, 10), (0.3, 0.5))
#: For each model: how to simulate it, its population's value, and pairs of a spread and a group's size.
OTHERS: dict[str, tuple[Any, ...]] = {
    "HierarchicalPoisson": (
        grids.events,
        "population_mean",
        0.001,
        [(0, 10), (0.3, 10), (1, 10), (0.3, 0.5)],
    ),
    "HierarchicalMeans": (grids.rows, "mu", 50, [(0, 3), (0.5, 3), (5, 3)]),
    "MetaAnalysis": (grids.trials, "mu", -0.7, [(0, 1), (0.3, 5), (0.5, 5), (0.5, 100)]),
    "MetaAnalysis, both arms vary": (partial(grids.trials, shared=0.5), "mu", -0.7, [(0.5, 5)]),
    "MetaAnalysis, correction=0.5": (partial(grids.trials, correction=0.5), "mu", -0.7, [(0, 1), (0.5, 5)]),
}


def _others(runs: int, rng: np.random.Generator) -> bp.Table:
    rows = []
    with progress("Models", len(OTHERS)) as advance:
        for model, (make, name, truth, designs) in OTHERS.items():
            for design in designs:
                shares = [grids.covered(partial(make, rng, n, *design), name, truth, runs) for n in GROUPS]
                rows.append([model, *design, *(f"{share:.1%}" for share in shares)])
            advance(1)
    names = ["model", "spread", "size", *(f"{groups} groups" for groups in GROUPS)]
    return bp.Table(dict(zip(names, map(list, zip(*rows, strict=True)), strict=True)))


def main() -> None:
    """Print a row for each design and number of groups, and a column for each rate."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200, help="data sets for each cell")
    parser.add_argument("--prior", default="spike-and-slab")
    parser.add_argument("--others", action="store_true", help="the Poisson, raw-row and 2x2 hierarchies")
    options, rng, rows = parser.parse_args(), np.random.default_rng(0), []
    if options.others:
        print(_others(options.runs, rng))
        return
    cases = list(itertools.product(DESIGNS, GROUPS))
    with progress("Rows", len(cases)) as advance:
        for (spread, events), groups in cases:
            cells = [
                coverage(rate, groups, spread, events, options.runs, rng, options.prior) for rate in RATES
            ]
            rows.append([spread, events, groups, *(f"{share:.1%} ({ratio:.2f})" for share, ratio in cells)])
            advance(1)
    names = ["spread", "events", "groups", *(f"rate {rate:g}" for rate in RATES)]
    note = "The share of intervals that hold the rate, and the median ratio of their two ends."
    print(bp.Table(dict(zip(names, map(list, zip(*rows, strict=True)), strict=True)), notes=[note]))


if __name__ == "__main__":
    main()
