"""``GaussianNB`` beside scikit-learn's on its bundled data, and what calibrating by default is worth.

Run as ``python -m benchmarks.classifiers``. It exits with status 1 if scikit-learn is the more accurate on
any set by over two standard errors of the paired difference.
"""

from __future__ import annotations

import itertools
import sys

import numpy as np
from sklearn import datasets, naive_bayes
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from bayes_ppl.core.inputs import Array
from bayes_ppl.decisions import evaluate
from bayes_ppl.naive_bayes import GaussianNB
from tests.oracles import sparse_tables

SETS = ("iris", "wine", "breast_cancer", "digits")
REPEATS = 5


def hits(classifier: object, X: Array, y: Array) -> Array:
    """Return how often each row is classified rightly while held out, over repeats of five folds."""
    splits = (StratifiedKFold(shuffle=True, random_state=seed) for seed in range(REPEATS))
    return np.mean([cross_val_predict(classifier, X, y, cv=split) == y for split in splits], axis=0)


def mostly_zero() -> None:
    """Print the least and greatest mean gain over scikit-learn, across sizes, for each kind of table."""
    rng, sizes = np.random.default_rng(2027), list(itertools.product((5, 30, 100), (2, 3), (20, 60)))
    print("\n| Mostly-zero features: gain in points | All in one unit | Units up to 100 times apart |")
    print("|---" * 3 + "|")
    for kind in sparse_tables.KINDS:
        gains = [
            [100 * sparse_tables.gaps(kind, *size, tables=100, rng=rng, decades=d).mean() for size in sizes]
            for d in (0, 2)
        ]
        print("|", " | ".join([kind, *(f"{min(each):+.1f} to {max(each):+.1f}" for each in gains)]), "|")


def main() -> int:
    """Print a row for each set."""
    print("| Data | Accuracy | scikit-learn's | Difference (standard error) | Log loss: raw | Platt | auto |")
    print("|---" * 7 + "|")
    behind = False
    for name in SETS:
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        ours, theirs = hits(GaussianNB(), X, y), hits(naive_bayes.GaussianNB(), X, y)
        gap, error = (ours - theirs).mean(), (ours - theirs).std(ddof=1) / np.sqrt(len(y))
        behind |= gap < -2 * error
        losses = (evaluate(GaussianNB(), X, y, calibration=each).scores() for each in (None, "platt", "auto"))
        cells = [f"{ours.mean():.1%}", f"{theirs.mean():.1%}", f"{100 * gap:+.1f} ({100 * error:.1f})"]
        print("|", " | ".join([name, *cells, *(f"{each['log_loss']:.3g}" for each in losses)]), "|")
    mostly_zero()
    return int(behind)


if __name__ == "__main__":
    sys.exit(main())
