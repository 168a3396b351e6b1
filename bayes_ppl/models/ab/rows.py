"""From rows with an arm label each to codes and totals, a block at a time so that memory stays small."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from bayes_ppl.core import inputs, labels
from bayes_ppl.core.inputs import Array, InputError

MOST_ARMS = 1000


def default_arms(count: int) -> tuple[str, ...]:
    """Return A, B, C and so on, or numbers from 1 where the letters would run out."""
    return tuple("ABCDEFGHIJKLMNOPQRSTUVWXYZ"[:count] if count <= 26 else map(str, range(1, count + 1)))


def binary(name: str, outcomes: Any) -> Iterator[tuple[int, Array]]:
    """Yield the first row of each block of 0/1 outcomes, and which of its rows are successes."""
    for start, block in labels.blocks(outcomes):
        values = np.asanyarray(block)
        if type(values) is not np.ndarray or values.dtype.kind not in "biuf":
            try:
                values = inputs.numbers(name, block, missing=True)
            except InputError as error:
                raise InputError(f"{error} Rows are counted from {start:,}.") if start else error from None
        if values.dtype == bool:
            yield start, values
            continue
        hit = values == 1
        if not (valid := hit | (values == 0)).all():
            row = int(np.argmin(valid))
            raise InputError(
                f"{name} must be 0 or 1 when trials is left out; "
                f"got {name}[{start + row}]={values[row]:.15g}."
            )
        yield start, hit


def count_rows(outcomes: Any, arms: Any) -> tuple[Array, Array, tuple[str, ...]]:
    """Return the successes and trials of each arm, and the arms, from one 0/1 outcome and label a row."""
    outcomes, arms = labels.column("successes", outcomes), labels.column("arms", arms)
    inputs.same_length(successes=outcomes, arms=arms)
    index: dict[str, int] = {}
    cells = np.zeros((MOST_ARMS, 2))
    blocks = zip(
        labels.coded_blocks("arms", arms, index, MOST_ARMS), binary("successes", outcomes), strict=True
    )
    for (local, places), (_, hit) in blocks:
        if len(places) <= labels.FEW:
            keys = local.astype(np.uint8, copy=False) * np.uint8(2) + hit.view(np.uint8)
            counts = np.array([np.count_nonzero(keys == key) for key in range(2 * len(places))])
        else:
            counts = np.bincount(2 * local + hit, minlength=2 * len(places))
        np.add.at(cells, places, counts.reshape(-1, 2))
    names = labels.in_order(index) if len(index) < len(arms) else list(index)
    failures, successes = cells[[index[name] for name in names]].T.copy()
    return successes, failures + successes, tuple(names)
