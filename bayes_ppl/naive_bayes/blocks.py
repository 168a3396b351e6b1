"""Working through a matrix in blocks of rows that fit in the processor's cache."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from bayes_ppl.core.inputs import Array

#: A NumPy array or a SciPy CSR matrix.
type Matrix = Any

DENSE_CELLS = 2**16
SPARSE_CELLS = 2**17
FEWEST_ROWS = 128


def is_sparse(X: object) -> bool:
    """Tell a sparse matrix from anything else, quickly."""
    return type(X) is not np.ndarray and sparse.issparse(X)


def spans(X: Matrix, width: int = 1) -> list[slice]:
    """Cut ``X`` into runs of rows, each of which needs ``width`` more numbers a row as it is worked on."""
    size = X.shape[0]
    # Cutting up a small sparse matrix would cost more than it saves.
    if size == 1 or (is_sparse(X) and X.nnz + size * width <= 4 * SPARSE_CELLS):
        return [slice(0, size)]
    if is_sparse(X):
        cuts = cut_points(X.indptr + np.arange(size + 1) * width, SPARSE_CELLS)
    else:
        # However wide the rows, a product needs several at once to make up for reading its table.
        step = max(1, DENSE_CELLS // max(X.shape[1], width), min(FEWEST_ROWS, size // 32))
        cuts = [*range(0, size, step), size]
    return [slice(start, stop) for start, stop in pairwise(cuts)]


def cut_points(cumulative: Array, step: int) -> list[int]:
    """Return where to cut rows, given their cumulative cost from 0, so that each run costs about ``step``."""
    inner = np.searchsorted(cumulative, np.arange(step, cumulative[-1], step))
    return sorted({0, *inner.tolist(), len(cumulative) - 1})


def block_of(X: Matrix, rows: slice) -> Matrix:
    """Return a run of rows, which may share memory with ``X``."""
    if not is_sparse(X):
        return X[rows]
    if rows.stop - rows.start == X.shape[0]:
        return X
    starts = X.indptr[rows.start : rows.stop + 1]
    cells = slice(starts[0], starts[-1])
    # Given the arrays, the constructor would copy them.
    block = sparse.csr_array((len(starts) - 1, X.shape[1]), dtype=X.dtype)
    block.data, block.indices, block.indptr = X.data[cells], X.indices[cells], starts - starts[0]
    return block


def weighed(block: Matrix, table: Array) -> Array:
    """Return ``(block @ table).T``."""
    if is_sparse(block) and table.shape[1] == 2 and block.nnz > len(table):
        # SciPy's loop over the columns of a table costs more than reading the block twice.
        return np.array([block @ column for column in table.T])
    return (block @ table).T


def cells_of(block: Matrix) -> Array:
    """Return the stored cells of a block."""
    return block.data if is_sparse(block) else block


def with_cells(block: Matrix, cells: Array) -> Matrix:
    """Return a block that holds ``cells`` where ``block`` holds its own."""
    if not is_sparse(block):
        return cells
    return sparse.csr_array((cells, block.indices, block.indptr), shape=block.shape)


def rows_of(block: Matrix) -> Array:
    """Return the row of each stored cell of a sparse block."""
    return np.repeat(np.arange(block.shape[0]), np.diff(block.indptr))


def without_duplicates(block: Matrix) -> Matrix:
    """Return ``block`` with each cell stored once; SciPy lets several entries add up to one cell."""
    if not is_sparse(block) or block.has_canonical_format:
        return block
    # Sorting bare keys is several times faster than letting SciPy sort the entries.
    size, width = block.shape
    kind = np.int32 if size * width < 2**31 else np.int64
    keys = np.repeat(np.arange(size, dtype=kind) * width, np.diff(block.indptr)) + block.indices
    keys.sort()
    if (keys[1:] == keys[:-1]).any():
        block = block.astype(np.float64, copy=True)
        block.sum_duplicates()
    return block
