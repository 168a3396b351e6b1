"""Changes found in a well log, scored against the marks of the Turing Change Point Dataset's annotators.

Run as ``python -m benchmarks.well_log FOLDER``, where the folder holds well_log_675.csv and
well_log_675_annotations.csv. No setting here was tuned to that series.
"""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import bayes_ppl as bp
from tests.oracles.change_scores import f1, read


def scores(folder: Path) -> bp.Table:
    """Return the number of changes and the F1 of each method."""
    x, marks = read(folder)
    # The usual robust estimate of the noise: the median absolute difference of neighbours, rescaled.
    noise = float(np.median(np.abs(np.diff(x)))) / 0.6745 / 2**0.5
    found = {
        "ManyChanges, defaults": bp.ManyChanges(x=x).solve().best.tolist(),
        "ManyChanges, noise_sd from differences": bp.ManyChanges(x=x, noise_sd=noise).solve().best.tolist(),
    }
    try:
        import ruptures
    except ImportError:
        notes = ["ruptures is not installed, so it is left out."]
    else:
        notes = ["ruptures: Pelt with jump 1 and the BIC penalty, log T for each parameter of a change."]
        for name, cost, sd, parameters in (
            ("mean and variance", "normal", noise, 3),
            ("mean, noise from differences", "l2", noise, 2),
            ("mean, series standardised", "l2", x.std(), 2),
        ):
            with warnings.catch_warnings(action="ignore"):
                search = ruptures.Pelt(model=cost, jump=1).fit(x / sd)
            found[f"ruptures, {name}"] = search.predict(pen=parameters * np.log(x.size))[:-1]
    found["no change at all"] = []
    columns: dict[str, Sequence[float]] = {
        "changes": list(map(len, found.values())),
        "F1": [f1(each, marks) for each in found.values()],
    }
    return bp.Table({"method": list(found), **columns}, notes=notes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    print(scores(parser.parse_args().folder))
