"""Rows that sum up the others, told by arithmetic, so that their label can be in any language or absent."""

from __future__ import annotations

from collections.abc import Iterable
from math import isclose

import numpy as np

from bayes_ppl.core.inputs import Array

#: The most rows that are added up in looking for a subtotal.
LONGEST_BLOCK = 10_000
#: One column alone tells a total if it spans this many of its smallest steps: 1, 2, 3 is data. Values
#: of both signs meet their sum by chance about once in 2.5 times their length in steps, so need more.
FEWEST_STEPS, FEWEST_SIGNED_STEPS = 10, 400


def summing_rows(values: Array) -> list[int]:
    """Return the row that is the sum of all others, or else the rows that each close a block with its sum."""
    values = np.nan_to_num(values) if np.isnan(values.sum()) else values
    whole, end = float(values.sum()), len(values) - 1
    if not np.isfinite(whole) or np.count_nonzero(values) < 3:
        return []
    for row in (end, int(np.argmax(values == values.max()))):
        if isclose(2 * values[row], whole):
            return [row]
    rows, end = [], end - 1 if isclose(3 * values[end], whole) else end  # A grand total may follow.
    while end > 1:
        sums = np.cumsum(values[end - 1 :: -1][:LONGEST_BLOCK])
        if not (fits := np.flatnonzero(np.isclose(sums[1:], values[end], rtol=1e-9, atol=0))).size:
            break
        rows.append(end)
        end -= int(fits[-1]) + 3
    return rows[::-1] if end == -1 else []


def are_totals(rows: list[int], columns: Iterable[Array]) -> bool:
    """Return whether two of these hold: ``rows`` are sums in two columns, in all, and beyond chance."""
    patterns, telling, alone = set(), False, True
    for values in columns:
        if summing_rows(values) != rows:
            # A counter, a constant or a gap says nothing against a total.
            alone &= bool(np.isnan(values[rows]).all() or not np.diff(values, 2).any())
            continue
        sizes = np.abs(np.nan_to_num(values))
        steps = np.rint(sizes * 10 ** (12 - np.ceil(np.log10(sizes.max())))).astype(np.int64)
        steps //= np.gcd.reduce(steps)
        patterns.add(steps.tobytes())
        if (values < 0).any():
            telling |= bool(np.linalg.norm(steps) >= FEWEST_SIGNED_STEPS)
        else:  # With three terms or more, a round number such as 60 is no likelier than another.
            span = max(steps.max(), sizes.max()) if np.count_nonzero(steps) > 3 * len(rows) else steps.max()
            telling |= bool(span >= FEWEST_STEPS)
    return (len(patterns) > 1) + telling + alone >= 2
