"""The class and weight of each training row, and sums of rows by class."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import column_or_1d

from bayes_ppl.core.inputs import Array, InputError, numbers, require
from bayes_ppl.naive_bayes.blocks import (
    SPARSE_CELLS,
    Matrix,
    cut_points,
    is_small,
    is_sparse,
    run_all,
    spans,
    weighed,
)

#: Up to this many classes, a dense indicator matrix sums rows faster than a sparse one.
FEW_CLASSES = 12
#: Weighted sums taken in different orders differ by up to this share, which must not pass for a count.
ROUNDING = 1e-12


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
    return distinct[order], np.argsort(order).astype(np.min_scalar_type(-len(order) - 1))[codes]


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

    def totals(self) -> Array:
        """Return the weight of each class."""
        return np.bincount(self.codes, self.weights, self.classes).astype(np.float64)

    def row_weights(self) -> Array:
        """Return the weights, which are ones unless given."""
        return np.ones(len(self.codes)) if self.weights is None else self.weights

    def members(self) -> tuple[Any, Matrix]:
        """Return an index of classes, and the matrix whose product with these rows sums them by class."""
        if self.classes <= FEW_CLASSES:
            member = self.codes == np.arange(self.classes, dtype=self.codes.dtype)[:, None]
            return slice(None), member.astype(np.float64) if self.weights is None else member * self.weights
        present, codes = np.unique(self.codes, return_inverse=True)
        cells = (self.row_weights(), codes, np.arange(len(codes) + 1))
        return present, sparse.csc_array(cells, shape=(len(present), len(codes)))

    def sums(self, X: Matrix, read: Callable[[Matrix, Any], Sequence[Matrix]]) -> list[Array]:
        """Sum by class each matrix that ``read(block, its rows)`` makes from a block of ``X``.

        Some blocks may give fewer matrices than others; the rest then count as zeros.
        """
        sums: dict[int, Array] = {}

        def add(part: int, classes: Any, amount: Array) -> None:
            if part not in sums:
                sums.setdefault(part, np.zeros((self.classes, X.shape[1])))
            sums[part][classes] += amount

        def add_class(job: tuple[int, Array]) -> None:
            k, members = job
            cost = np.concatenate([[0], np.cumsum(X.indptr[members + 1] - X.indptr[members])])
            for start, stop in pairwise(cut_points(cost, max(SPARSE_CELLS, X.shape[1]))):
                rows = members[start:stop]
                for part, block in enumerate(read(X[rows], rows)):
                    add(part, k, block.T @ self[rows].row_weights())

        if is_sparse(X) and not (self.classes <= 4 and is_small(X, self.classes)):
            # One thread sees all of a class, in order, so the sums do not depend on the number of threads.
            ends = np.cumsum(np.bincount(self.codes, minlength=self.classes))
            groups = np.split(np.argsort(self.codes, kind="stable"), ends[:-1])
            run_all(add_class, list(enumerate(groups)), threaded=X.nnz > 4 * SPARSE_CELLS)
        else:
            for span in spans(X):
                classes, member = self[span].members()
                for part, block in enumerate(read(X[span], span)):
                    add(part, classes, weighed(block.T, member.T) if is_sparse(block) else member @ block)
        return [sums[part] for part in range(len(sums))]
