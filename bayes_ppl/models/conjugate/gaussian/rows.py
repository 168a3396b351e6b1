"""Data with several numbers in each row, and matrices that describe them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.fields import Column, Names, field
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.model import Model, Statistic
from bayes_ppl.distributions.wishart import is_covariance
from bayes_ppl.models.conjugate.model import Conjugate

#: The axes of a vector, and of a matrix, over the columns.
VECTOR, SQUARE = ("column",), ("column", "column")


class Tabular(Model):
    """A model with a table ``x``, whose columns are labelled. A data frame brings its own labels."""

    x: Column = field(
        "data", "matrix", inputs.matrix, "the table, one row for each observation", axes=("row", "column")
    )
    columns: Names = field(
        "setting", "labels", None, "the name of each column of x", default=None, names="column"
    )

    def _settle(self) -> None:
        if not self.x.shape[1]:
            raise InputError(f"x must have at least one column; got shape {self.x.shape}.")
        self._set(columns=inputs.labels("columns", self.columns, self.x.shape[1]))

    def _vector(self, name: str, size: int) -> None:
        """Give the field ``name``, unless it was left out, ``size`` entries."""
        if (value := getattr(self, name)) is not None:
            self._set(**{name: inputs.one_for_each(name, value, size, "variables")})

    def _square(self, name: str, size: int) -> None:
        """Check that the field ``name``, if given, is positive definite; a list is its diagonal."""
        if (value := getattr(self, name)) is None:
            return
        if value.shape[1] == 1:
            value = np.diag(inputs.one_for_each(name, value[:, 0], size, "variables"))
        if value.shape != (size, size):
            raise InputError(f"{name} must have shape {(size, size)}; got {value.shape}.")
        if not is_covariance(value):
            raise InputError(f"{name} must be symmetric and positive definite; got {brief(value)}.")
        self._set(**{name: inputs.matrix(name, (value + value.T) / 2)})

    def _scale_square(self, name: str, default: Array, needs: str) -> None:
        """Give the matrix ``name`` its default, or say what the data lack for that."""
        if not is_covariance(default):
            raise InputError(f"{name} must be given unless {needs}; got x of shape {self.x.shape} without.")
        self._scale(**{name: inputs.matrix(name, (default + default.T) / 2)})

    def _of_columns(self, **functions: Callable[..., Array]) -> dict[str, Statistic]:
        """Return each of ``functions`` as a statistic of each of the first few columns."""

        def column(function: Callable[..., Array], j: int) -> Statistic:
            return lambda data: function(data[..., j], axis=1)

        return {
            f"{name} of {label}": column(function, j)
            for j, label in enumerate(self.columns[:4])
            for name, function in functions.items()
        }


class Rows(Tabular, Conjugate):
    """A conjugate model with such a table."""


def about_mean(x: Array, origin: Any = 0.0) -> tuple[Array, Array]:
    """Return the mean row less ``origin``, and the rows less their mean, unharmed by a large offset."""
    if not len(x):
        return np.zeros(x.shape[1]), x
    deviations = x - x[0]
    mean = np.ones(len(x)) @ deviations / len(x)
    deviations -= mean
    return (x[0] - origin) + mean, deviations


def square(name: str, value: Any) -> Array:
    """Return a matrix; a number or a list stands for its diagonal."""
    return inputs.matrix(name, [value] if np.isscalar(value) else value)


def brief(array: Array) -> str:
    """Return a vector or matrix on one line, cut short if it is long."""
    if not array.ndim:
        return f"{array:.12g}" if abs(array) >= 1e5 else f"{array:.6g}"
    return f"[{', '.join(map(brief, array[:6]))}{', ...' if len(array) > 6 else ''}]"
