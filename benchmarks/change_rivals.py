"""How often the change-point models are sure of a change, by default, where there is none and where there is.

Run as ``python -m benchmarks.change_rivals [RUNS] [--textbook] [--only TABLE ...]``. Each cell is the
percentage of series in which ``prob_change`` passes 0.95, at 30, 100 and 1,000 points; the longest get a
quarter of the runs.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import bayes_ppl as bp
from tests.oracles import series_cases as cases

SIZES = 30, 100, 1000


def table(models: Sequence[Any], series: Mapping[str, Any], runs: int, rivals: bool) -> bp.Table:
    """Return a row for each kind of series, and a column for each model."""
    rng, columns = np.random.default_rng(2027), {"series": list(series)}
    for model in models:
        columns[model.__name__] = []
        for name, case in series.items():
            counts = [runs if size < 1000 else runs // 4 for size in SIZES]
            shares = [
                cases.sure_of_a_change(model, case, size, count, rng, rivals=rivals) / count
                for size, count in zip(SIZES, counts, strict=True)
            ]
            columns[model.__name__].append(" / ".join(f"{100 * share:.3g}" for share in shares))
            print(f"{model.__name__}, {name}: {columns[model.__name__][-1]}", file=sys.stderr)
    return bp.Table(columns)


def coverage(runs: int) -> bp.Table:
    """Return how often the 95% interval of ``Intervention`` holds the effect."""
    rng, series, cells = (
        np.random.default_rng(2027),
        {**cases.STEADY, "a season": cases.SEASONAL["plain noise"]},
        [],
    )
    for case in series.values():
        counts = [runs if size < 1000 else runs // 4 for size in SIZES]
        shares = (
            cases.covered(case, size, count, rng) / count for size, count in zip(SIZES, counts, strict=True)
        )
        cells.append(" / ".join(f"{100 * share:.3g}" for share in shares))
    return bp.Table({"series": list(series), "Intervention, coverage": cells})


TABLES: dict[str, Any] = {
    "gaussian": (cases.GAUSSIAN, cases.STEADY | cases.CHANGING),
    "uneven": ([bp.ChangePoint], cases.UNEVEN),
    "poisson": (cases.POISSON, cases.STEADY_COUNTS | cases.CHANGING_COUNTS),
    **dict(zip(("exposure", "trials", "season", "columns"), cases.TABLES, strict=True)),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=int, nargs="?", default=200)
    parser.add_argument("--textbook", action="store_true", help="use rivals=False")
    parser.add_argument("--only", nargs="+", choices=[*TABLES, "intervention"], help="the tables to make")
    chosen = parser.parse_args()
    for name in chosen.only or [*TABLES, "intervention"]:
        if name == "intervention":
            print(coverage(chosen.runs), flush=True)
        elif not (chosen.textbook and name == "season"):
            models, series = TABLES[name]
            print(table(models, series, chosen.runs, not chosen.textbook), flush=True)
