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
#: A total of rounded numbers may be off by this share, if it is this many times the largest of them;
#: the last of 1, 2, 4, ..., 128 is only twice the one before.
ROUNDED_SHARE, TOWERING = 0.02, 2.5
#: A sum that may stand anywhere counts only if chance would put one in fewer than this share of tables.
RARE = 0.005


def _step(values: Array) -> float:
    """Return the largest number of which all ``values`` are whole multiples, to twelve digits."""
    scale = 10 ** (12 - np.ceil(np.log10(np.abs(values).max())))
    return float(np.gcd.reduce(np.rint(values * scale).astype(np.int64)) / scale)


def _is_rounded_sum(values: Array, row: int, whole: float) -> bool:
    """Return whether a row at either end is the sum of the others, but for the rounding of each."""
    gap = abs(2 * values[row] - whole)
    if row not in (0, len(values) - 1) or gap >= ROUNDED_SHARE * values[row] or values.min() < 0:
        return False
    towers = values[row] > TOWERING * np.delete(values, row).max()
    return bool(towers and gap <= np.sqrt(len(values)) * _step(values))


def summing_rows(values: Array) -> list[int]:
    """Return the row that is the sum of all others, or else the rows that each close a block with its sum."""
    values = np.where(np.isnan(values), 0, values) if np.isnan(values.sum()) else values
    whole, end = float(values.sum()), len(values) - 1
    if not np.isfinite(whole) or np.count_nonzero(values) < 3:
        return []
    for row in (end, int(np.argmax(values == values.max()))):
        if isclose(2 * values[row], whole) or _is_rounded_sum(values, row, whole):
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
        steps = np.rint(sizes / _step(sizes)).astype(np.int64)
        patterns.add(steps.tobytes())
        if (values < 0).any():
            telling |= bool(np.linalg.norm(steps) >= FEWEST_SIGNED_STEPS)
        else:  # With three terms or more, a round number such as 60 is no likelier than another.
            span = max(steps.max(), sizes.max()) if np.count_nonzero(steps) > 3 * len(rows) else steps.max()
            telling |= bool(span >= FEWEST_STEPS)
    return (len(patterns) > 1) + telling + alone >= 2


def shared_sums(columns: Iterable[Array]) -> list[int]:
    """Return the rows that sum up a run of rows beside them in every column of counts, beyond chance.

    This finds subtotals above or below their rows, a total that other rows follow, and the margins of
    a pivot table, which together equal all the rows above them. It takes two columns that differ.
    """
    counts = (each for each in map(np.nan_to_num, columns) if 0 <= each.min() < each.max() < 1e12)
    distinct = {np.rint(c / _step(c)).tobytes(): c for c in counts if (c == np.rint(c)).all()}
    if len(distinct) < 2:
        return []
    table = np.array(sorted(distinct.values(), key=np.sum, reverse=True))
    size, steps = table.shape[1], np.array([[_step(each)] for each in table])
    sums, rows = np.pad(table.cumsum(axis=1), ((0, 0), (1, 0))), np.arange(size)

    def fits(total: Array, start: Array, stop: Array, fewest: Array | int = 2) -> Array:
        # The largest column meets a sum once in as many steps as a term has. Given that, the others
        # vary about as counts of successes do.
        terms, rest = stop - start, np.minimum(total[1:], np.abs(total[0] - total[1:]))
        odds = total[0] / steps[0] / np.maximum(terms, 1) * np.sqrt(1 + 4 * np.pi * rest / steps[1:]).prod(0)
        return (sums[:, stop] - sums[:, start] == total).all(0) & (terms >= fewest) & (odds * RARE > size)

    above = np.searchsorted(sums[0], sums[0, :-1] - table[0])
    below = np.searchsorted(sums[0], sums[0, 1:] + table[0]).clip(max=size)
    found = fits(table, above, rows) | fits(table, rows + 1, below)
    for end in (size, size - 1):  # A grand total may follow the margins.
        margins = fits(sums[:, [end]] - sums[:, :-1], 0 * rows, rows, fewest=2 * (end - rows))
        found[:end] |= np.logical_or.accumulate(margins)[:end]
    return np.flatnonzero(found).tolist()
