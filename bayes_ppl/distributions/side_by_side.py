"""Separate distributions, read as one vector."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayes_ppl.core.distribution import Distribution, Shape
from bayes_ppl.core.inputs import Array


class SideBySide(Distribution):
    """A vector with one distribution for each element; they need not take arrays as parameters."""

    elements: Sequence[Distribution]

    @property
    def shape(self) -> Shape:
        return (len(self.elements),)

    def _each(self, method: str, *x: Any) -> Array:
        arrays = [np.moveaxis(np.asarray(a, dtype=float) + np.zeros(self.shape), -1, 0) for a in x]
        rows = zip(self.elements, *arrays, strict=True)
        return np.stack([getattr(element, method)(*values) for element, *values in rows], axis=-1)

    def support(self) -> tuple[Any, Any]:
        lows, highs = zip(*(element.support() for element in self.elements), strict=True)
        return min(lows), max(highs)

    def logpdf(self, x: Any) -> Any:
        return self._each("logpdf", x)

    def cdf(self, x: Any) -> Any:
        return self._each("cdf", x)

    def sf(self, x: Any) -> Any:
        return self._each("sf", x)

    def ppf(self, q: Any) -> Any:
        return self._each("ppf", q)

    def mean(self) -> Any:
        return self._each("mean")

    def var(self) -> Any:
        return self._each("var")

    def mode(self) -> Any:
        return self._each("mode")

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        return np.stack([element.draw(rng, shape[:-1]) for element in self.elements], axis=-1)
