"""An axis on which values stay readable, whether they sit near 1e9 or span many powers of ten."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_ppl.core.inputs import Array
from bayes_ppl.plots.lettering import literal


@dataclass(frozen=True)
class AxisScale:
    """Maps values to positions: their base-10 logarithm, or their distance from ``origin`` in ``unit``."""

    origin: float = 0.0
    unit: float = 1.0
    log: bool = False

    @classmethod
    def over(cls, low: float, high: float) -> AxisScale:
        """Return a linear scale whose ticks between ``low`` and ``high`` need few digits.

        Examples
        --------
        >>> AxisScale.over(1e9 + 0.1, 1e9 + 0.4).label("mu")
        'mu \N{MINUS SIGN} 1000000000'
        """
        width = (high - low) or abs(high)
        if not 1e-300 < width < math.inf:
            return cls()
        power = math.floor(math.log10(width))
        far = abs(low) > 2000 * width
        origin = round(float(low), -power - 1) if far else 0.0
        return cls(origin, 1.0 if -4 < power < 5 else 10.0**power)

    @np.errstate(divide="ignore", invalid="ignore", over="ignore")
    def place(self, values: Any) -> Array:
        """Return the positions of ``values``."""
        values = np.asarray(values, dtype=float)
        return np.log10(values) if self.log else (values - self.origin) / self.unit

    def value(self, positions: Array) -> Array:
        """Return the values at ``positions``."""
        return 10.0**positions if self.log else self.origin + positions * self.unit

    def label(self, name: str, most: int = 36) -> str:
        """Return the axis label for the variable ``name``."""
        text = literal(name, most)
        if self.log:
            return f"log₁₀ {text}"
        if self.origin:
            text += f" {'\N{MINUS SIGN}' if self.origin > 0 else '+'} {abs(self.origin):.15g}"
        if self.unit == 1:
            return text
        # Text this long would not fit under a panel on one line.
        return f"{text},{'\n' if len(text) > 18 else ' '}in units of {self.unit:.0e}"
