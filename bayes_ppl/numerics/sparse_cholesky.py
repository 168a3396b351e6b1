"""Many positive definite matrices of one sparsity pattern, factored at once.

Rows that share no entry are eliminated together, a round at a time, and the few that remain as a dense
matrix. So a hierarchy takes a round or two and a chain takes log n, each vectorised over the matrices.
"""

from __future__ import annotations

import numpy as np
from scipy import linalg, sparse

from bayes_ppl.numerics.arrays import Array

#: Rows are left to the dense factorisation once they are this few, or each has this many entries.
_DENSE_ROWS, _MOST_ENTRIES = 4, 40


def cholesky(matrices: Array) -> Array:
    """Return the lower root of each dense matrix, or NaN where it is not positive definite."""
    try:
        return np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        each = [linalg.lapack.dpotrf(m, lower=True) for m in matrices.reshape(-1, *matrices.shape[-2:])]
        return np.reshape([root * (np.nan if failed else 1) for root, failed in each], matrices.shape)


def _summing(rows: Array) -> tuple[Array, sparse.csr_array]:
    """Return the distinct ``rows``, and the matrix that adds up what belongs to each."""
    distinct, which = np.unique(rows, return_inverse=True)
    shape = (len(distinct), len(rows))
    return distinct, sparse.csr_array((np.ones(len(rows)), (which, np.arange(len(rows)))), shape=shape)


class _Round:
    """Entry ``slot[e]`` joins ``pivot[e]`` to ``other[e]``; two entries of a pivot meet in ``meeting``."""

    def __init__(self, entries: Array, pairs: Array) -> None:
        self.slot, self.pivot, self.other = entries.T
        first, self.second, self.meeting = pairs.T
        once = first >= self.second
        self.halves = (first[once], self.second[once], *_summing(self.meeting[once]))
        self.by_pivot, self.by_other = _summing(self.pivot), _summing(self.other)
        self.by_first = _summing(first)[1]


class SparseCholesky:
    """``L D L'`` for matrices with entries on the diagonal and at ``(rows, columns)``, one of each pair.

    A matrix is a column of numbers: its diagonal, then its entries in that order. So is a factor, which
    is longer. Vectors are (size, matrices, any number).
    """

    def __init__(self, size: int, rows: Array, columns: Array) -> None:
        self.size, self.rounds = size, []
        slots = {(i, i): i for i in range(size)}
        joined: dict[int, set[int]] = {i: set() for i in range(size)}

        def slot(i: int, j: int) -> int:
            return slots.setdefault((i, j) if i > j else (j, i), len(slots))

        for i, j in zip(rows.tolist(), columns.tolist(), strict=True):
            slot(i, j)
            joined[i].add(j)
            joined[j].add(i)
        while joined and (pivots := self._independent(joined)):
            entries: list[tuple[int, int, int]] = []
            pairs: list[tuple[int, int, int]] = []
            for pivot in pivots:
                others, start = list(joined.pop(pivot)), len(entries)
                entries += [(slot(pivot, j), pivot, j) for j in others]
                pairs += [
                    (a, b, slot(i, j))
                    for a, i in enumerate(others, start)
                    for b, j in enumerate(others, start)
                ]
                for i in others:
                    joined[i].update(others)
                    joined[i] -= {i, pivot}
            if entries:
                self.rounds.append(_Round(np.array(entries), np.array(pairs)))
        self.dense = np.array(sorted(joined), dtype=int)
        self._simple = np.setdiff1d(np.arange(size), self.dense)
        self._lower = np.tril_indices(len(self.dense))
        pairs_left = zip(*(self.dense[each].tolist() for each in self._lower), strict=True)
        self._dense_slots = np.array([slot(i, j) for i, j in pairs_left], dtype=int)
        self.length = len(slots)
        #: The rows whose Normal scores move no other row in ``colour``.
        self.alone = ~np.isin(np.arange(size), np.concatenate([self.dense, *(r.other for r in self.rounds)]))

    @staticmethod
    def _independent(joined: dict[int, set[int]]) -> list[int]:
        """Return rows of few entries, no two of which are joined."""
        least = min(map(len, joined.values()))
        if least and (len(joined) <= _DENSE_ROWS or least > min(_MOST_ENTRIES, len(joined) // 2)):
            return []
        pivots, barred = [], set()
        for i in sorted(joined, key=lambda i: len(joined[i])):
            if i not in barred and len(joined[i]) <= 2 * least + 1:
                pivots.append(i)
                barred |= joined[i]
        return pivots

    def factor(self, entries: Array) -> Array:
        """Return the factor of each matrix, with NaN in it if the matrix is not positive definite."""
        factor = np.zeros((self.length, entries.shape[1]))
        factor[: len(entries)] = entries
        for each in self.rounds:
            first, second, meeting, add = each.halves
            row = factor[each.slot]
            factor[each.slot] = ratios = row / factor[each.pivot]
            factor[meeting] -= add @ (ratios[first] * row[second])
        factor[self._simple] = np.where(factor[self._simple] > 0, factor[self._simple], np.nan)
        factor[self._dense_slots] = cholesky(self._root(factor))[:, *self._lower].T
        return factor

    def _root(self, factor: Array) -> Array:
        root = np.zeros((len(self.dense), len(self.dense), factor.shape[1]))
        root[self._lower] = factor[self._dense_slots]
        return root.transpose(2, 0, 1)

    def _dense_rows(self, x: Array) -> Array:
        """Return those rows of ``x``, with the longer of the other axes innermost in memory, for speed."""
        rows = x[self.dense]
        return rows.mT.copy().mT if x.shape[1] > x.shape[2] else np.ascontiguousarray(rows)

    def _dense_solve(self, factor: Array, x: Array, *, transposed: bool) -> None:
        root, rows = self._root(factor), self._dense_rows(x)
        for i in reversed(range(len(rows))) if transposed else range(len(rows)):
            known, row = (
                (slice(i + 1, None), root[:, i + 1 :, i]) if transposed else (slice(i), root[:, i, :i])
            )
            rows[i] -= np.einsum("mj,jmp->mp", row, rows[known])
            rows[i] /= root[:, i, i, None]
        x[self.dense] = rows

    @staticmethod
    def _added(add: sparse.csr_array, terms: Array) -> Array:
        return (add @ terms.reshape(len(terms), -1)).reshape(-1, *terms.shape[1:])

    def pivots(self, factor: Array) -> Array:
        """Return the diagonal of ``D``, whose product is the determinant."""
        pivots = factor[: self.size].copy()
        pivots[self.dense] **= 2
        return pivots

    def whiten(self, factor: Array, x: Array) -> Array:
        """Return ``R' x``, where the matrix is ``R R'``."""
        z = x.copy()
        for each in self.rounds:
            z[each.by_pivot[0]] += self._added(each.by_pivot[1], factor[each.slot, :, None] * x[each.other])
        z[self._simple] *= np.sqrt(factor[self._simple, :, None])
        z[self.dense] = np.einsum("mji,jmp->imp", self._root(factor), self._dense_rows(x))
        return z

    def colour(self, factor: Array, z: Array) -> Array:
        """Undo ``whiten``: Normal scores become draws whose precision is the matrix."""
        x = z.copy()
        x[self._simple] /= np.sqrt(factor[self._simple, :, None])
        self._dense_solve(factor, x, transposed=True)
        for each in reversed(self.rounds):
            x[each.by_pivot[0]] -= self._added(each.by_pivot[1], factor[each.slot, :, None] * x[each.other])
        return x

    def solve(self, factor: Array, b: Array) -> Array:
        """Return the matrix's inverse times ``b``."""
        z = b.copy()
        for each in self.rounds:
            z[each.by_other[0]] -= self._added(each.by_other[1], factor[each.slot, :, None] * z[each.pivot])
        z[self._simple] /= np.sqrt(factor[self._simple, :, None])
        self._dense_solve(factor, z, transposed=False)
        return self.colour(factor, z)

    def variances(self, factor: Array) -> Array:
        """Return the diagonal of each inverse, by the recursion of Takahashi, Fagan and Chin (1973)."""
        inverse = np.zeros_like(factor)
        root = np.linalg.inv(np.where(np.isfinite(root := self._root(factor)), root, np.eye(len(self.dense))))
        inverse[self._dense_slots] = (root.mT @ root)[:, *self._lower].T
        inverse[self._simple] = 1 / factor[self._simple]
        for each in reversed(self.rounds):
            ratios = factor[each.slot]
            inverse[each.slot] = -(each.by_first @ (ratios[each.second] * inverse[each.meeting]))
            inverse[each.by_pivot[0]] -= each.by_pivot[1] @ (ratios * inverse[each.slot])
        return inverse[: self.size]
