"""Densities on the real line as piecewise Chebyshev series, whose CDFs and quantiles are then cheap."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.polynomial import chebyshev

from bayes_ppl.numerics.arrays import Array
from bayes_ppl.numerics.roots import find_root
from bayes_ppl.numerics.trapezoid import stencil

_ORDER, _BLOCK, _MOST_PANELS, _PANEL_ERROR = 20, 8192, 400, 2e-9
_NODES = chebyshev.chebpts1(_ORDER)
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_NODES, _ORDER - 1)).T
_TO_INTEGRAL = chebyshev.chebint(np.eye(_ORDER), lbnd=-1, axis=1)
_TO_SLOPE = chebyshev.chebder(np.eye(_ORDER + 1), axis=1)

#: Takes an array with one entry for each panel, and each point's panel counted from its density's first.
type _Pick = Callable[[Array, Array], Array]


def ladder(centre: float, width: float, reach: float) -> Array:
    """Return breaks round ``centre`` that spread out from ``width`` past ``reach`` on each side."""
    rungs = width * np.append([2.0, 4.0, 8.0], 4.0 ** np.arange(2, 100))
    rungs = rungs[: np.searchsorted(rungs, reach) + 1]
    return centre + np.concatenate([-rungs[::-1], [0], rungs])


@dataclass(frozen=True, eq=False, repr=False)
class Panels:
    """Many normalised densities. Density ``i`` owns the panels from ``start[i]`` up to ``start[i + 1]``.

    A panel has its ``left`` end, its ``width``, the probability ``below`` it, and the ``series`` of the
    probability that it adds. ``errors`` estimates the error of each density's CDF.
    """

    start: Array
    left: Array
    width: Array
    below: Array
    series: Array
    errors: Array

    @classmethod
    def fit(cls, density: Callable[[Array], Array], breaks: Array) -> Self:
        """Tabulate ``density(x)``, which has one row for each density, halving panels until all are resolved.

        Each density should integrate to 1. What it lacks, as when a narrow peak is missed, counts as error.
        """
        left, width = breaks[:-1], np.diff(breaks)
        kept: list[tuple[Array, Array, Array]] = []
        while left.size:
            values = density((left[:, None] + width[:, None] * (_NODES + 1) / 2).ravel())
            series = (values.reshape(-1, _ORDER) @ _TO_SERIES).reshape(-1, len(left), _ORDER)
            series *= width[:, None] / 2
            rough = np.abs(series[..., -2:]).max(axis=(0, 2)) > _PANEL_ERROR
            rough &= sum(len(each[0]) for each in kept) + len(left) + rough.sum() <= _MOST_PANELS
            kept.append((left[~rough], width[~rough], series[:, ~rough]))
            left, width = np.append(left[rough], (left + width / 2)[rough]), np.tile(width[rough] / 2, 2)
        left, width = (np.concatenate([each[i] for each in kept]) for i in (0, 1))
        order = np.argsort(left)
        series = np.concatenate([each[2] for each in kept], axis=1)[:, order]
        unresolved = np.abs(series[..., -2:]).sum(axis=(1, 2)) / _ORDER
        series = (series.reshape(-1, _ORDER) @ _TO_INTEGRAL).reshape(len(series), len(left), -1)
        masses = series.sum(axis=2)
        total = masses.sum(axis=1, keepdims=True)
        scale = np.where(total > 0, total, 1)
        series /= scale[..., None]
        return cls(
            np.arange(len(series) + 1) * len(left),
            np.tile(left[order], len(series)),
            np.tile(width[order], len(series)),
            ((np.cumsum(masses, axis=1) - masses) / scale).ravel(),
            series.reshape(-1, _ORDER + 1),
            np.abs(total[:, 0] - 1) + unresolved,
        )

    @classmethod
    def join(cls, parts: Sequence[Panels]) -> Self:
        """Return the densities of all ``parts``, in order."""
        start = np.append(0, np.cumsum(np.concatenate([np.diff(part.start) for part in parts])))
        names = ("left", "width", "below", "series", "errors")
        return cls(start, *(np.concatenate([getattr(part, name) for part in parts]) for name in names))

    def breaks(self, which: int) -> Array:
        """Return the ends of the panels of one density."""
        last = self.start[which + 1] - 1
        return np.append(self.left[self.start[which] : last + 1], self.left[last] + self.width[last])

    def cdf(self, which: Any, x: Any) -> Array:
        """Return the CDF of density ``which`` at ``x``; the two broadcast."""

        def block(pick: _Pick, panel: Array, x: Array) -> Array:
            inside = np.clip(self._inside(panel, x), -1, 1)
            added = chebyshev.chebval(inside, pick(self.series, panel).T.copy(), tensor=False)
            return np.clip(pick(self.below, panel) + added, 0, 1)

        return self._each(block, which, x, by_probability=False)

    def pdf(self, which: Any, x: Any) -> Array:
        """Return density ``which`` at ``x``: 0 beyond its panels."""

        def block(pick: _Pick, panel: Array, x: Array) -> Array:
            inside = self._inside(panel, x)
            slope = _TO_SLOPE.T @ pick(self.series, panel).T
            value = chebyshev.chebval(np.clip(inside, -1, 1), slope, tensor=False) * 2 / self.width[panel]
            return np.where(np.abs(inside) > 1 + 1e-6, 0, np.maximum(value, 0))

        return self._each(block, which, x, by_probability=False)

    def ppf(self, which: Any, q: Any) -> Array:
        """Return the quantile ``q`` of density ``which``."""

        def block(pick: _Pick, panel: Array, q: Array) -> Array:
            series, wanted = pick(self.series, panel).T.copy(), q - pick(self.below, panel)
            inside = find_root(lambda t: chebyshev.chebval(t, series, tensor=False) - wanted, -1.0, 1.0)
            return self.left[panel] + self.width[panel] * (inside + 1) / 2

        return self._each(block, which, q, by_probability=True)

    def _inside(self, panel: Array, x: Array) -> Array:
        return 2 * (x - self.left[panel]) / self.width[panel] - 1

    def _panels_of(self, which: Array) -> tuple[Array, Array, _Pick]:
        """Return each point's first and last panel, and how to read a panel's numbers."""
        return self.start[which], self.start[which + 1] - 1, lambda array, panel: array[panel]

    def _each(
        self, block: Callable[[_Pick, Array, Array], Array], which: Any, x: Any, by_probability: bool
    ) -> Array:
        """Find each point's panel by bisection and apply ``block``, a few points at a time."""
        which, x = np.broadcast_arrays(which, np.asarray(x, dtype=float))
        result = np.empty(x.size)
        for first in range(0, x.size, _BLOCK):
            part = slice(first, first + _BLOCK)
            points = x.flat[part]
            low, high, pick = self._panels_of(which.flat[part])
            for _ in range(int((high - low).max()).bit_length()):
                middle = (low + high + 1) // 2
                reached = (pick(self.below, middle) if by_probability else self.left[middle]) <= points
                low, high = np.where(reached, middle, low), np.where(reached, high, middle - 1)
                high = np.maximum(low, high)
            result[part] = block(pick, low, points)
        return result.reshape(x.shape)


@dataclass(frozen=True, eq=False, repr=False)
class Family(Panels):
    """Densities from one ``fit`` that belong to the lattice ``nodes``; ``which`` is any place along it."""

    nodes: Array

    def _panels_of(self, which: Array) -> tuple[Array, Array, _Pick]:
        index, weights = stencil(self.nodes, which)
        offsets = self.start[index]

        def pick(array: Array, panel: Array) -> Array:
            return np.einsum("ij...,ij->i...", array[offsets + panel[:, None]], weights)

        return np.zeros(len(which), dtype=np.intp), np.full(len(which), self.start[1] - 1), pick
