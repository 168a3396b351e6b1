"""Coverage and width of the population rate's 95% interval: ``python -m benchmarks.pooling_coverage``."""

from __future__ import annotations

import argparse
import itertools

import numpy as np

import bayes_ppl as bp
from bayes_ppl.core.progress import progress
from tests.oracles.hierarchy_errors import coverage

RATES, GROUPS = (1e-6, 1e-4, 1e-2, 0.5), (3, 10, 100)
#: The sd between groups as a share of m (1 - m), and the successes that a typical group expects.
DESIGNS = ((0.0, 10), (0.3, 10), (1.0, 10), (0.3, 0.5))


def main() -> None:
    """Print a row for each design and number of groups, and a column for each rate."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200, help="data sets for each cell")
    parser.add_argument("--prior", default="logit-normal")
    options, rng, rows = parser.parse_args(), np.random.default_rng(0), []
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
