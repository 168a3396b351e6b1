"""Scores of detected changes against those that people marked."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from bayes_ppl.core.inputs import Array

MARGIN = 5


def read(path: Path) -> dict[str, tuple[Array, list[list[int]]]]:
    """Return, by name, each series and each annotator's marks."""
    stored = json.loads(path.read_text())
    return {name: (np.array(each["x"], dtype=float), each["marks"]) for name, each in stored.items()}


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


def cover(changes: Sequence[int], annotators: Sequence[Sequence[int]], size: int) -> float:
    """Return the cover of the same paper: each marked segment's best Jaccard index, by its length."""
    found, shares = np.array([0, *changes, size]), []
    for marks in annotators:
        edges = np.array([0, *marks, size])[:, None]
        shared = np.maximum(np.minimum(edges[1:], found[1:]) - np.maximum(edges[:-1], found[:-1]), 0)
        lengths = np.diff(edges, axis=0)
        shares.append((lengths * shared / (lengths + np.diff(found) - shared)).max(axis=1).sum() / size)
    return float(np.mean(shares))
