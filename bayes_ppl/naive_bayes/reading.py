"""Turning what users pass as X into a matrix or into columns, and holding it to the fitted columns."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_array, validate_data

from bayes_ppl.core.inputs import InputError
from bayes_ppl.naive_bayes.blocks import Matrix, is_sparse
from bayes_ppl.naive_bayes.labelled import listed


def match_columns(estimator: Any, X: Any, reset: bool) -> None:
    """Record the number and names of the columns, or refuse columns that differ from the record."""
    named = hasattr(estimator, "feature_names_in_") and not estimator._stated
    if reset and not hasattr(X, "columns"):
        vars(estimator).pop("feature_names_in_", None)
        estimator.n_features_in_ = X.shape[1]
    elif named or hasattr(X, "columns") or X.shape[1] != estimator.n_features_in_:
        try:
            validate_data(estimator, X, reset=reset, skip_check_array=True)
        except ValueError as error:
            raise InputError(str(error)) from error


def is_plain(X: Any) -> bool:
    """Tell whether ``X`` is already a matrix of numbers that needs no conversion."""
    ready = type(X) is np.ndarray or (is_sparse(X) and X.format == "csr")
    return ready and X.ndim == 2 and X.dtype.kind in "fiub" and 0 not in X.shape


def _checked(X: Any, dtype: Any) -> Matrix:
    if isinstance(X, np.ma.MaskedArray):
        X = np.where(np.ma.getmaskarray(X), np.nan if X.dtype.kind in "fiub" else None, X.data)  # type: ignore[arg-type]
    try:
        return check_array(X, accept_sparse="csr", dtype=dtype, ensure_all_finite=False, input_name="X")
    except ValueError as error:
        reason = re.sub(r"array=.*\]\.\n", "", str(error), flags=re.DOTALL)  # It would print the data.
        raise InputError(
            f"X must be a table of rows and columns that this classifier can read. {reason}"
        ) from error


def read_numbers(estimator: Any, X: Any, reset: bool) -> Matrix:
    """Return ``X`` as an array or a CSR matrix of numbers. Its cells are checked later, block by block."""
    matrix = X
    if not is_plain(X):
        matrix = _checked(X, "numeric")
        if matrix.dtype.kind in "mM":
            raise InputError(f"X must hold numbers; got values of type {matrix.dtype}.")
        if matrix.dtype == object:
            matrix = _checked(matrix, np.float64)
    match_columns(estimator, X if hasattr(X, "columns") else matrix, reset)
    return matrix


def read_table(estimator: Any, X: Any, reset: bool) -> Any:
    """Return ``X`` as a matrix of numbers if it is one, and otherwise as a list of its columns."""
    if hasattr(X, "columns"):
        if 0 in X.shape:
            raise InputError(f"X must have at least one row and one column; got shape {X.shape}.")
        match_columns(estimator, X, reset)
        if isinstance(X, pd.DataFrame):
            return [column for _, column in X.items()]
        return [_series(X[name]) for name in X.columns]
    if isinstance(X, list | tuple):
        X = _checked(np.array(X, dtype=object), None)  # NumPy would turn numbers beside text into text.
    elif not is_plain(X):
        X = _checked(X, None)
    match_columns(estimator, X, reset)
    return X if X.dtype.kind in "fiub" else [pd.Series(column).infer_objects() for column in X.T]


def _series(column: Any) -> pd.Series:
    """Return a polars column as a pandas one, without needing pyarrow."""
    if column.dtype.is_integer() and column.null_count():
        return pd.Series(column.to_list(), dtype="Int64")
    return pd.Series(column.to_numpy())


def one_row(row: Any, names: Any) -> Any:
    """Return a row given as a list, a mapping, a series or a one-row table as a one-row table."""
    if isinstance(row, Mapping | pd.Series) and names is not None:
        given = list(row.keys())
        if set(given) != set(names):
            raise InputError(f"row must have the features {listed(names)}; got {listed(given)}.")
        return pd.DataFrame([[row[name] for name in names]], columns=names)
    if isinstance(row, Mapping):
        raise InputError(
            "row must be a list, as the classifier was fitted without feature names; got a mapping."
        )
    if is_sparse(row):
        return row.reshape(1, -1) if row.ndim == 1 else row
    if np.ndim(row) != 1:
        return row
    if names is not None and len(row) == len(names):
        return pd.DataFrame([list(row)], columns=names)
    return row[None] if isinstance(row, np.ndarray) else [list(row)]
