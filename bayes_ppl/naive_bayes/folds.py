"""Folds for cross-validation that keep class shares, and never part the copies of a row."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone

from bayes_ppl.core.inputs import Array, InputError, Seed, count, generator
from bayes_ppl.naive_bayes.blocks import is_sparse
from bayes_ppl.naive_bayes.labelled import encode_labels, need_two_classes, plain
from bayes_ppl.naive_bayes.mixed import MixedNB, Parts
from bayes_ppl.naive_bayes.text import Corpus, TextNB

#: Columns with more levels than this are too fine for all their combinations to recur by chance.
COARSE_LEVELS = 12
#: Matches are no copies if each distinct row comes this often on average, and this share have mixed labels.
OFTEN, MIXED_SHARE = 5, 0.1


def read_once(classifier: Any, X: Any) -> Any:
    """Return ``X`` in the form that is quickest to fit ``classifier`` on again and again."""
    if isinstance(classifier, MixedNB) and not is_sparse(X):
        return clone(classifier)._read(X, reset=True)
    return Corpus.of(X) if isinstance(classifier, TextNB) else X


def take(X: Any, rows: Array) -> Any:
    """Return some rows of a matrix, a data frame, a list or a corpus."""
    if isinstance(X, list | tuple):
        return [X[i] for i in rows.tolist()]
    if is_sparse(X):
        return X.tocsr()[rows]
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows]


def _sparse_copies(X: Any) -> Array:
    X = sparse.csr_array(X, dtype=np.float64, copy=True)
    X.sum_duplicates()
    X.eliminate_zeros()
    index: dict[bytes, int] = {}
    cells = (slice(*ends) for ends in zip(X.indptr[:-1].tolist(), X.indptr[1:].tolist(), strict=True))
    keys = (X.indices[row].tobytes() + X.data[row].tobytes() for row in cells)
    return np.array([index.setdefault(key, len(index)) for key in keys], dtype=np.intp)


def _labels_differ(groups: Array, y: Any) -> bool:
    """Return whether rows match often, and differ in their labels as copies would not."""
    classes, codes = encode_labels(y)
    distinct = int(groups.max()) + 1
    if len(groups) < OFTEN * distinct:
        return False
    labels_held = np.bincount(pd.unique(groups * len(classes) + codes) // len(classes))
    return bool((labels_held > 1).mean() >= MIXED_SHARE)


def copies(X: Any, y: Any) -> Array:
    """Number the rows so that identical rows (for messages, those with the same words) share a number.

    In a coarse table, whose few-levelled columns show half or more of all their combinations, new
    rows will match old ones too. Matches there are coincidences, and every row gets its own number.
    So are they in a table of few distinct rows whose labels ``y`` often differ.
    """
    if isinstance(X, Corpus) or is_sparse(X):
        return _sparse_copies(X.counts if isinstance(X, Corpus) else X)
    if isinstance(X, Parts):
        # An id in a column that is ignored would make copies look distinct.
        columns = list(X.used()) or [np.zeros(X.shape[0])]
    elif hasattr(X, "columns"):
        columns = (
            [c for _, c in X.items()] if isinstance(X, pd.DataFrame) else [X[c].to_numpy() for c in X.columns]
        )
    else:
        table = np.asarray(X, dtype=object if isinstance(X, list | tuple) else None)
        if table.ndim == 1 and table.dtype.kind not in "biuf":
            return _sparse_copies(Corpus.of(table).counts)
        columns = list(table.T) if table.ndim == 2 else []
    if not columns:
        raise InputError(f"X must be rows of one or more columns; got shape {np.shape(X)}.")
    groups, combinations, coarse = np.zeros(len(columns[0]), dtype=np.intp), 1, True
    for column in columns:
        codes, levels = pd.factorize(column)
        groups, distinct = pd.factorize(groups * (len(levels) + 1) + codes + 1)
        if len(distinct) == len(groups):
            break
        combinations, coarse = combinations * max(1, len(levels)), coarse and len(levels) <= COARSE_LEVELS
    by_chance = (coarse and 2 * len(distinct) >= combinations) or _labels_differ(groups, y)
    return np.arange(len(groups)) if by_chance else groups


def assign_folds(y: Any, groups: Any, folds: int = 5, seed: Seed = 0) -> Array:
    """Return each row's fold. A group stays whole, and every class is spread evenly over the folds."""
    folds = count("folds", folds, least=2)
    classes, codes = encode_labels(y)
    need_two_classes(classes)
    groups = encode_labels(groups, "groups")[1].astype(np.intp)
    if len(groups) != len(codes):
        raise InputError(f"groups must have one value for each of {len(codes)} rows; got {len(groups)}.")
    # A group of several classes is dealt out with the rarest of them.
    rarity = np.argsort(np.argsort(np.bincount(codes), kind="stable"))
    sizes = np.bincount(groups)
    stratum = np.full(len(sizes), len(classes))
    np.minimum.at(stratum, groups, rarity[codes])
    order = np.lexsort((generator(seed).random(len(sizes)), -sizes, stratum))
    fold = (np.argsort(order) % min(folds, len(sizes)))[groups]
    spread = np.zeros((len(classes), fold.max() + 1), dtype=bool)
    spread[codes, fold] = True
    if (lone := spread.sum(axis=1) < 2).any():
        raise InputError(
            "each class must have enough distinct rows, or groups if those are given, to hold some out and "
            "still learn from the rest (three or more, or two without calibration); "
            f"got too few of {plain(classes[lone.argmax()])!r}."
        )
    return fold
