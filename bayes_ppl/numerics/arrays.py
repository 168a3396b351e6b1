"""The type of an array, and the blocks in which a long one is worked through."""

from typing import Any

import numpy as np

type Array = np.ndarray[Any, np.dtype[Any]]


def slices(size: int, width: int, most: int) -> list[slice]:
    """Cut ``size`` rows of ``width`` numbers each into blocks of up to ``most`` numbers, or of one row."""
    rows = max(1, most // width)
    return [slice(first, first + rows) for first in range(0, size, rows)]
