"""The coverage of a classifier's 95% intervals: ``python -m benchmarks.metric_coverage``."""

from __future__ import annotations

import argparse

import numpy as np

from bayes_ppl.decisions.calibration.evaluation import METRICS
from tests.oracles.metric_coverage import DESIGNS, covered

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400, help="simulated evaluations of each design")
    parser.add_argument("--calibration", choices=["auto", "platt", "isotonic"], help="(default: none)")
    arguments, rng = parser.parse_args(), np.random.default_rng(2027)
    print("| % covered |", " | ".join(METRICS), "|\n" + "|---" * (1 + len(METRICS)) + "|")
    for design in DESIGNS:
        runs = [covered(design, rng, arguments.calibration) for _ in range(arguments.runs)]
        shares = (
            f"{100 * np.mean([run[name] for run in runs]):.1f}" if name in runs[0] else "-"
            for name in METRICS
        )
        print("|", " | ".join([design, *shares]), "|", flush=True)
