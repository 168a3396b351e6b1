"""Statistics of the order of the rows, for any model that has ``residuals``."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from bayes_ppl.core.inputs import Array
from bayes_ppl.core.model import Statistic

ORDER = ("trend", "serial correlation")
SORTED = "The rows are sorted by value, so trend and serial correlation were not checked."
#: With fewer rows, chance alone puts them in rising or falling order in over 1 of 20,000 data sets.
LEAST_ROWS = 8
#: Digits of a correlation that are kept. Residuals about a fitted line have no trend but for rounding.
_DIGITS = 6


def order_statistics(
    observed: Array, about_fit: Callable[[Array], Array | None]
) -> tuple[dict[str, Statistic], list[str]]:
    """Return the trend and serial correlation of the residuals ``about_fit``, or a word on why not.

    Of several columns, each statistic takes the one that is furthest from 0.
    """
    residuals = about_fit(observed[None])
    if residuals is None:
        return {}, []
    shape = (residuals.shape[1], residuals[0, 0].size)
    rows = np.flatnonzero(~np.isnan(residuals.reshape(shape)).any(axis=1))
    if len(rows) < LEAST_ROWS:
        return {}, []
    steps = np.diff(residuals.reshape(shape)[rows], axis=0)
    if np.any(np.any(steps > 0, axis=0) != np.any(steps < 0, axis=0)):
        return {}, [SORTED]
    place = (rows - rows.mean()) / np.linalg.norm(rows - rows.mean())
    kept = slice(None) if len(rows) == shape[0] else rows

    def correlation(product: Callable[[Array, Array], Array]) -> Statistic:
        def statistic(data: Array) -> Array:
            columns = np.asarray(about_fit(data)).reshape(-1, *shape)[:, kept].swapaxes(1, 2)
            centred = columns - columns.mean(axis=2, keepdims=True)
            norm = np.sqrt(np.vecdot(centred, centred))
            values = product(centred, np.where(norm > 0, norm, 1))
            return values[np.arange(len(values)), np.abs(values).argmax(axis=1)].round(_DIGITS) + 0.0

        return statistic

    return {
        "trend": correlation(lambda x, norm: x @ place / norm),
        "serial correlation": correlation(lambda x, norm: np.vecdot(x[..., 1:], x[..., :-1]) / norm**2),
    }, []
