"""Two functions that keep the digits which their plain forms lose."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from bayes_ppl.numerics.arrays import Array


@np.errstate(divide="ignore", over="ignore", invalid="ignore")
def log_ratio(x: Any, y: Any) -> Array:
    """Return ``log(x / y)``, right to the last digits even where the two are nearly equal."""
    excess = np.subtract(x, y) / y
    return np.where(np.abs(excess) < 0.5, np.log1p(excess), np.log(x) - np.log(y))


def beta_below(a: Any, b: Any, x: Any, complement: Any) -> Any:
    """Return the probability that Beta(a, b) is below ``x``, working from the smaller of x and 1 - x."""
    a, b, x, complement = np.broadcast_arrays(a, b, x, complement)
    small, result = x < 0.5, np.empty(x.shape)
    result[small] = special.betainc(a[small], b[small], x[small])
    result[~small] = special.betaincc(b[~small], a[~small], complement[~small])
    return result[()]
