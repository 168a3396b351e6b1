"""Scores of detected changes against those that people marked."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from bayes_ppl.core.inputs import Array

MARGIN = 5


def read(folder: Path) -> tuple[Array, list[list[int]]]:
    """Return the series, and each annotator's marks."""
    x = np.loadtxt(folder / "well_log_675.csv", delimiter=",", skiprows=1)[:, 1]
    who, where = np.loadtxt(folder / "well_log_675_annotations.csv", delimiter=",", skiprows=1, dtype=int).T
    return x, [where[who == each].tolist() for each in np.unique(who)]


def _matched(marks: Iterable[int], found: set[int]) -> int:
    unused = set(found)
    for mark in sorted(marks):
        if near := [change for change in sorted(unused) if abs(change - mark) <= MARGIN]:
            unused.remove(min(near, key=lambda change: abs(change - mark)))
    return len(found) - len(unused)


def f1(changes: Sequence[int], annotators: Sequence[Sequence[int]]) -> float:
    """Return F1 as van den Burg and Williams (2020) define it.

    Precision is against everyone's marks together, recall is averaged over annotators, and the start of the
    series counts as a change for all.
    """
    found, marks = {0, *changes}, [{0, *each} for each in annotators]
    precision = _matched(set().union(*marks), found) / len(found)
    recall = float(np.mean([_matched(each, found) / len(each) for each in marks]))
    return 2 * precision * recall / (precision + recall)
