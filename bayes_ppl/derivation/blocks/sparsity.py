"""Which entries of a Hessian are not zero, and how to read them all from a few gradients."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from bayes_ppl.core.inputs import Array

_COLOURS, _MOST_CANDIDATES = 32, 64


def find_entries(
    responds: Callable[[Array], Array], size: int, rng: np.random.Generator
) -> tuple[Array, Array] | None:
    """Return the rows and columns of the entries below the diagonal; None if many rows are dense.

    ``responds`` says which derivatives change when each of some sets of coordinates moves. Runs of
    coordinates are halved, and those that a row does not respond to are dropped, so about log(size)
    rounds suffice.
    """
    level = max(0, (size - 1).bit_length() - 5)
    runs = np.arange(size) >> level
    run: Array
    row: Array
    run, row = np.nonzero(responds(runs == np.arange(runs[-1] + 1)[:, None]))
    dense = np.zeros(size, dtype=bool)
    while level:
        level -= 1
        runs = np.arange(size) >> level
        row, run = np.repeat(row, 2), (2 * run[:, None] + [0, 1]).ravel()
        row, run = row[run <= runs[-1]], run[run <= runs[-1]]
        for _ in range(1 if level else 3):
            colours = rng.integers(_COLOURS, size=runs[-1] + 1)
            kept = responds(colours[runs] == np.arange(_COLOURS)[:, None])[colours[run], row]
            row, run = row[kept], run[kept]
        dense |= np.bincount(row, minlength=size) > _MOST_CANDIDATES
        row, run = row[~dense[row]], run[~dense[row]]
    if dense.sum() > size / 4:
        return None
    mutual = np.isin(row * size + run, run * size + row)
    row, run = row[mutual], run[mutual]
    if dense.any():
        which, more = np.nonzero(responds(np.flatnonzero(dense)[:, None] == np.arange(size)))
        row, run = np.append(row, more), np.append(run, np.flatnonzero(dense)[which])
    return np.divmod(np.unique((np.maximum(row, run) * size + np.minimum(row, run))[row != run]), size)


def colouring(size: int, rows: Array, columns: Array) -> tuple[Array, Array, Array]:
    """Colour the coordinates so that moving each colour at once shows every entry.

    Return the colours, and for each entry the row to read and the column whose move it shows.
    """
    degree = np.bincount(np.append(rows, columns), minlength=size)
    order = np.argsort(-degree, kind="stable")
    # The busiest coordinates get a colour each. By symmetry their rows need not then be read.
    alone = int(np.argmin(np.arange(size + 1) + np.append(degree[order] + 1, 0)))
    colours = np.full(size, -1)
    colours[order[:alone]] = np.arange(alone)
    swap = colours[rows] >= 0
    joined: list[list[int]] = [[i] for i in range(size)]
    quiet = ~swap & (colours[columns] < 0)
    for i, j in zip(rows[quiet].tolist(), columns[quiet].tolist(), strict=True):
        joined[i].append(j)
        joined[j].append(i)
    chosen = colours.tolist()
    for i in np.flatnonzero(colours < 0).tolist():
        taken = {chosen[k] for j in joined[i] for k in joined[j]}
        chosen[i] = next(colour for colour in range(alone, size) if colour not in taken)
    return np.array(chosen), np.where(swap, columns, rows), np.where(swap, rows, columns)
