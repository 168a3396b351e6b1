"""Changes found in real series, scored against the marks of the Turing Change Point Dataset's annotators.

Run as ``python -m benchmarks.marked_changes FILE``. The JSON file holds, by name, each series ``x`` and each
annotator's ``marks``.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np

import bayes_ppl as bp
from tests.oracles.change_scores import cover, f1, read


def scores(path: Path) -> bp.Table:
    """Return, for each series and on average, the changes, F1 and cover of each method."""
    series = read(path)
    methods = {
        "default": lambda x: bp.ManyChanges(x=x).solve().best.tolist(),
        "rivals=False": lambda x: bp.ManyChanges(x=x, rivals=False).solve().best.tolist(),
        "no change": lambda _: [],
    }
    columns = {"series": [*series, "mean"]}
    for name, find in methods.items():
        found = [(find(x), marks, x.size) for x, marks in series.values()]
        rows = [(len(each), f1(each, marks), cover(each, marks, size)) for each, marks, size in found]
        table = np.vstack([rows, np.mean(rows, axis=0)])
        columns[name] = [f"{count:.0f}, {first:.3f}, {second:.3f}" for count, first, second in table]
    return bp.Table(columns, notes=["Each cell gives the number of changes, F1 and cover."])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    print(scores(parser.parse_args().file))
