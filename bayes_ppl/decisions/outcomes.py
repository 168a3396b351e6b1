"""Checks on the true labels and predicted probabilities that scores and decisions take."""

from __future__ import annotations

from typing import Any

import numpy as np

from bayes_ppl.core.inputs import Array, InputError, numbers, require, same_length
from bayes_ppl.naive_bayes.labelled import encode_labels, listed, position


def events(y: Any, positive: Any = None) -> Array:
    """Return which labels are ``positive``. Without it, labels must be 0 and 1, or booleans."""
    classes, codes = encode_labels(y)
    if not len(codes):
        raise InputError("y must have at least 1 value; got 0.")
    if positive is not None:
        return codes == position("positive", positive, classes)
    if not set(classes.tolist()) <= {0, 1}:
        raise InputError(
            f"positive must name the class of interest, unless y is 0 or 1; got {listed(classes)}."
        )
    return classes.astype(bool)[codes]


def chances(name: str, value: Any) -> Array:
    """Return a column of numbers from 0 to 1."""
    array = numbers(name, value, least=1)
    require(name, array, (array >= 0) & (array <= 1), "lie between 0 and 1")
    return array


def outcomes(y: Any, probability: Any, positive: Any = None) -> tuple[Array, Array]:
    """Return what happened to each row, and the probability that it was given."""
    happened, given = events(y, positive), chances("probability", probability)
    same_length(y=happened, probability=given)
    return happened, given


def log_odds_column(value: Any, name: str = "log_odds") -> Array:
    """Return a column of log-odds, which may be infinite."""
    array = np.asarray(value)
    infinite = np.isinf(array) if array.dtype.kind == "f" else np.zeros(array.shape, dtype=bool)
    column = numbers(name, np.where(infinite, 0, array) if infinite.any() else value, least=1)
    return np.where(infinite.ravel(), array.ravel(), column).astype(np.float64)
