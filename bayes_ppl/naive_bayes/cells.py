"""Checks on the cells of a block of rows. Each error gives the cell's place in the whole matrix."""

from __future__ import annotations

from typing import Any

import numpy as np

from bayes_ppl.core.inputs import LARGEST_NUMBER, Array, InputError
from bayes_ppl.naive_bayes.blocks import Matrix, cells_of, is_sparse

_LARGEST_BITS = np.float64(LARGEST_NUMBER).view(np.uint64)


def refuse_cells(block: Matrix, rows: Any, bad: Array, rule: str, lead: str = "") -> None:
    """Raise about the first ``bad`` stored cell. ``rows`` is a slice or array: the block's place in X."""
    if not bad.any():
        return
    first = int(np.argmax(bad))
    if is_sparse(block):
        row, column = int(np.searchsorted(block.indptr, first, side="right")) - 1, block.indices[first]
    else:
        row, column = divmod(first, block.shape[1])
    row = rows.start + row if isinstance(rows, slice) else rows[row]
    raise InputError(f"{lead}X must {rule}; got X[{row}, {column}]={cells_of(block).flat[first]:.15g}.")


def missing_cells(block: Matrix, rows: Any, *, signed: bool) -> Array | None:
    """Return which stored cells are NaN, or None. Refuse infinite and, unless signed, negative ones."""
    cells = cells_of(block)
    if not cells.size or cells.dtype.kind in "bu" or (signed and cells.dtype.kind == "i"):
        return None
    # Read as unsigned, the bits of a negative number or a NaN exceed those of any allowed one.
    if cells.dtype == np.float64 and not signed and cells.view(np.uint64).max() <= _LARGEST_BITS:
        return None
    if float(cells.min()) >= (-LARGEST_NUMBER if signed else 0) and (
        cells.dtype.kind == "i" or float(cells.max()) <= LARGEST_NUMBER
    ):
        return None
    too_large = np.abs(cells) > np.float64(LARGEST_NUMBER)
    refuse_cells(block, rows, too_large, f"be finite, and at most {LARGEST_NUMBER:g} in size")
    if not signed:
        refuse_cells(block, rows, cells < 0, "not be negative", lead="Negative values in data: ")
    return np.isnan(cells)
