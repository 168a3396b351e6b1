"""The class and weight of each training row, and sums of rows by class."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import column_or_1d

from bayes_ppl.core.inputs import Array, InputError, numbers, require
from bayes_ppl.naive_bayes.blocks import (
    DENSE_CELLS,
    SPARSE_CELLS,
    Matrix,
    block_of,
    cut_points,
    is_sparse,
)
from bayes_ppl.numerics.threads import run_all

#: Up to this many classes, finding each one's rows is as quick as sorting, in half the memory.
FEW_CLASSES = 8
#: Weighted sums taken in different orders differ by up to this share, which must not pass for a count.
ROUNDING = 1e-12
#: Labels in this range are found by counting, which is quicker than hashing.
_SMALL = np.iinfo(np.int8)


def remainder(whole: Array, part: Array) -> Array:
    """Return ``whole - part`` for sums of weights, with what is only rounding set to 0."""
    rest = whole - part
    rest[rest <= ROUNDING * whole] = 0
    return rest


def plain(value: Any) -> Any:
    """Return a NumPy scalar as a Python one, for messages and labels."""
    return value.item() if isinstance(value, np.generic) else value


def listed(values: Any, most: int = 8) -> str:
    """Return the first few of ``values``, for a message."""
    shown = ", ".join(f"{plain(value)!r:.40}" for value in list(values[:most]))
    return f"{shown}, ..." if len(values) > most else shown


def encode_labels(y: Any, name: str = "y") -> tuple[Array, Array]:
    """Return the sorted distinct labels, and the position of each row's label among them."""
    if y is None:
        raise InputError(f"A classifier requires {name} to be passed, but the target {name} is None.")
    labels = np.asarray(y)
    kind = labels.dtype
    if isinstance(y, np.ma.MaskedArray) and y.mask.any():
        labels = np.where(y.mask, None, labels)  # type: ignore[call-overload]
    elif kind.kind == "U" and isinstance(y, list | tuple):
        labels = np.asarray(y, dtype=object)  # NumPy would spell a NaN among strings as "nan".
    if labels.ndim != 1 or kind.kind == "c":
        try:
            labels = column_or_1d(labels, warn=True, input_name=name)
        except ValueError as error:
            raise InputError(str(error)) from error
    if labels.dtype.kind == "i" and labels.size and labels.min() >= 0 and labels.max() <= _SMALL.max:
        present = np.bincount(labels) > 0
        return np.flatnonzero(present).astype(kind), (present.cumsum() - 1).astype(_SMALL.dtype).take(labels)
    codes, distinct = pd.factorize(labels, size_hint=64)
    if codes.size and codes.min() < 0:
        row = int(codes.argmin())
        raise InputError(
            f"{name} must have no missing label; got {name}[{row}]={plain(labels[row])!r} (NaN)."
        )
    if distinct.dtype == object and not all(isinstance(label, str) for label in distinct):
        if not all(isinstance(label, int | float | np.number | np.bool_) for label in distinct):
            raise InputError(
                f"Unknown label type: {name} must be all text or all numbers; got {listed(distinct)}."
            )
        distinct = np.array(distinct.tolist())
    elif kind.kind == "U":
        distinct = distinct.astype(kind)
    if (
        distinct.dtype.kind == "f"
        and (odd := ~np.isfinite(distinct) | (distinct != np.floor(distinct))).any()
    ):
        raise InputError(
            f"Unknown label type: {name} must hold class labels, not continuous values or infinity; "
            f"got {listed(distinct[odd], 3)}."
        )
    order = np.argsort(distinct)
    return distinct[order], np.argsort(order).astype(np.min_scalar_type(-len(order) - 1)).take(codes)


def need_two_classes(classes: Array, name: str = "y") -> None:
    """Refuse fewer than two classes."""
    if len(classes) < 2:
        got = f"one class, {listed(classes)}" if len(classes) else "none"
        raise InputError(f"{name} must hold at least two classes; got {got}.")


def position(name: str, label: Any, classes: Array) -> int:
    """Return where ``label`` stands among ``classes``."""
    known = classes.tolist()
    if plain(label) not in known:
        raise InputError(f"{name} must be one of the classes {listed(known)}; got {plain(label)!r}.")
    return known.index(plain(label))


@dataclass(frozen=True)
class Labelled:
    """Each row's class, as a number below ``classes``, and its weight if rows have weights."""

    codes: Array
    weights: Array | None
    classes: int

    @classmethod
    def checked(cls, codes: Array, sample_weight: Any, classes: int, size: int) -> Labelled:
        """Return the labels of ``size`` rows, refusing other lengths and bad weights."""
        if len(codes) != size:
            raise InputError(f"X and y must have the same length; got {size} in X, {len(codes)} in y.")
        if sample_weight is None:
            return cls(codes, None, classes)
        weights = numbers("sample_weight", sample_weight)
        if np.isscalar(sample_weight):
            weights = np.repeat(weights, size)
        if len(weights) != size:
            raise InputError(
                f"sample_weight must have one value for each of {size} rows; got {len(weights)}."
            )
        require("sample_weight", weights, weights >= 0, "not be negative")
        return cls(codes, weights, classes)

    def __getitem__(self, rows: Any) -> Labelled:
        return Labelled(self.codes[rows], None if self.weights is None else self.weights[rows], self.classes)

    @cached_property
    def _sizes(self) -> Array:
        return np.bincount(self.codes, minlength=self.classes)

    def totals(self) -> Array:
        """Return the weight of each class."""
        if self.weights is None:
            return self._sizes.astype(np.float64)
        return np.bincount(self.codes, self.weights, self.classes).astype(np.float64)

    def row_weights(self) -> Array:
        """Return the weights, which are ones unless given."""
        return np.ones(len(self.codes)) if self.weights is None else self.weights

    @cached_property
    def members(self) -> list[Array]:
        """The rows of each class, in order."""
        if self.classes <= FEW_CLASSES:
            return [np.flatnonzero(self.codes == k) for k in range(self.classes)]
        order, ends = np.argsort(self.codes, kind="stable"), np.cumsum(self._sizes).tolist()
        return [order[start:stop] for start, stop in pairwise([0, *ends])]

    def by_class(self, X: Matrix, total: Callable[[Matrix, Array, Array], Sequence[Array]]) -> list[Array]:
        """Add up each row that ``total(block, its rows, their weights)`` makes from a block of one class.

        The block is a copy. Some may give fewer rows than others; the rest then count as zeros.
        """
        sums: dict[int, Array] = {}
        size, width = X.shape

        def add_class(part: Matrix, first: int, job: tuple[int, Array]) -> None:
            k, members = job
            if is_sparse(X):
                cost = np.concatenate([[0], np.cumsum(X.indptr[members + 1] - X.indptr[members])])
                cuts = cut_points(cost, max(SPARSE_CELLS, width))
            else:
                cuts = [*range(0, len(members), max(DENSE_CELLS // (width or 1), 4)), len(members)]
            for start, stop in pairwise(cuts):
                rows = members[start:stop]
                block, rows = X[rows] if is_sparse(X) else part.take(rows, axis=0), rows + first
                weights = np.ones(len(rows)) if self.weights is None else self.weights[rows]
                for i, amount in enumerate(total(block, rows, weights)):
                    if i not in sums:
                        sums.setdefault(i, np.zeros((self.classes, width)))
                    sums[i][k] += amount

        # A matrix that is laid out by columns, as a data frame's is, is turned a stretch at a time.
        whole = is_sparse(X) or X.flags.c_contiguous
        step = size if whole else max(8 * DENSE_CELLS // width, 64 * self.classes)
        for first in range(0, size, step):
            span = slice(first, first + step)
            part, own = (X, self) if whole else (np.ascontiguousarray(X[span]), self[span])
            # One thread sees all of a class, in order, so the sums do not depend on the number of threads.
            threaded = is_sparse(X) and X.nnz > 4 * SPARSE_CELLS
            run_all(partial(add_class, part, first), list(enumerate(own.members)), threaded=threaded)
        return [sums[i] for i in range(len(sums))]

    def sums(self, X: Matrix, read: Callable[[Matrix, Any], Sequence[Matrix]]) -> list[Array]:
        """Sum by class each matrix that ``read(block, its rows)`` makes from a block of ``X``."""
        size = self.classes * X.shape[1]
        if not is_sparse(X) or size > 8 * SPARSE_CELLS:
            return self.by_class(X, lambda block, at, weights: [each.T @ weights for each in read(block, at)])
        # The whole table stays in the cache, so sorting the rows would cost more than it saves.
        sums: dict[int, Array] = {}
        for start, stop in pairwise(cut_points(X.indptr, max(4 * SPARSE_CELLS, size))):
            own = self[span := slice(start, stop)]
            for part, block in enumerate(read(block_of(X, span), span)):
                lengths, cells = np.diff(block.indptr), block.data.astype(np.float64, copy=False)
                slots = np.repeat(own.codes.astype(np.int32) * X.shape[1], lengths) + block.indices
                cells = cells if own.weights is None else cells * np.repeat(own.weights, lengths)
                ends = np.array([0, len(cells)], slots.dtype)
                table = sparse.csr_array((cells, slots, ends), (1, size)).toarray().reshape(self.classes, -1)
                sums[part] = np.add(table, sums[part], out=table) if part in sums else table
        return list(sums.values())
