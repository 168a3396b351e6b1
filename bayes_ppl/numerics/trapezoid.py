"""Evenly spaced nodes that find their own range and step.

On a smooth density that dies away at both ends, the trapezoid rule converges exponentially: halving the
step squares the error.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import special

from bayes_ppl.errors import InputError
from bayes_ppl.numerics.arrays import Array

#: Every probability from these quadratures is right to this, or refused.
TOLERANCE = 1e-6
#: A density counts as nothing once its log is this far below its peak.
DROP = 28.0
_COARSE_STEP, _WIDEST_STEP, _MOST_NODES = 2.8, 0.35, 20_000
_STENCIL = np.arange(12)


class QuadratureError(InputError):
    """A quadrature could not reach its tolerance on these data, so no answer is given."""


def vouch(what: str, error: float) -> float:
    """Return ``error`` if it is within the tolerance, and refuse otherwise."""
    if not error <= TOLERANCE:
        raise QuadratureError(
            f"{what} must be computed to within {TOLERANCE:g}; got an estimated error of {error:.1e}. "
            "These data are too extreme for double precision."
        )
    return float(error)


@np.errstate(invalid="ignore")
def find_lattice(name: str, log_density: Callable[[Array], Array], low: float, high: float) -> Array:
    """Return nodes that cover and resolve every mode of the density of ``name``, a logarithm.

    The log density must be smooth on a scale of 1, though it may be so steep that its modes are far
    narrower than that. ``low`` and ``high`` must be safely outside its mass.
    """
    nodes = np.arange(low, high + _COARSE_STEP, _COARSE_STEP)
    heights, step = log_density(nodes), _COARSE_STEP
    while len(nodes) <= _MOST_NODES and not np.isnan(heights).any():
        headroom = heights - heights.max() + DROP
        left, right = heights[1:-1] - heights[:-2], heights[1:-1] - heights[2:]
        # A narrow mode can hide beside a low node, but if concave it rises no more than its flanks fall.
        hidden = np.where((left >= 0) & (right >= 0), np.maximum(left, right), 0)
        live = 1 + np.flatnonzero(headroom[1:-1] + hidden > 0)
        if max(headroom[0], headroom[-1]) > 1 or not live.size:
            break
        # A node's error is about its weight times exp(-2 pi^2 / bend).
        # This overstates the error where the density falls steeply.
        bend = (left + right)[live - 1]
        resolved = bend @ special.softmax(heights[live]) < 0.4 and np.all(bend * headroom[live] < 30)
        nodes, heights = (each[live[0] - 1 : live[-1] + 2] for each in (nodes, heights))
        if resolved and step <= _WIDEST_STEP and len(nodes) >= len(_STENCIL):
            return nodes
        nodes, step = halved(nodes), step / 2
        heights = np.insert(heights, np.arange(1, len(heights)), log_density(nodes[1::2]))
    raise QuadratureError(
        f"the posterior of {name} must be resolved by at most {_MOST_NODES:,} nodes between {low:.4g} and "
        f"{high:.4g}; got mass beyond them. These data are too extreme for double precision."
    )


def halved(nodes: Array) -> Array:
    """Return the lattice with half the step."""
    return np.linspace(nodes[0], nodes[-1], 2 * len(nodes) - 1)


def stencil(nodes: Array, x: Array) -> tuple[Array, Array]:
    """Return, along a new last axis, the nodes nearest to ``x`` and their Lagrange weights.

    Beyond the lattice, the value at its end is held.
    """
    size = len(_STENCIL)
    at = np.interp(x, nodes, np.arange(len(nodes)))
    first = np.clip(at.astype(np.intp) - (size // 2 - 1), 0, len(nodes) - size)
    gaps = (at - first)[..., None] - _STENCIL
    weights = (-1.0) ** _STENCIL * special.comb(size - 1, _STENCIL) / np.where(gaps == 0, 1e-200, gaps)
    return first[..., None] + _STENCIL, weights / weights.sum(axis=-1, keepdims=True)


def interpolate(nodes: Array, values: Array, x: Array) -> Array:
    """Return the smooth function with ``values`` on the lattice, at ``x``."""
    index, weights = stencil(nodes, x)
    return np.einsum("...i,...i->...", values[index], weights)


def climb(
    function: Callable[[Array, Array], Array], start: Array, width: Array, precision: float = 0.05
) -> tuple[Array, Array, Array]:
    """Return the place, width and height of the peak of each of several unimodal log densities.

    ``function(which, x)`` evaluates density ``which[i]`` at the points ``x[i]``. Each step fits a parabola
    through points ``precision`` widths apart, or as far as rounding demands. Widths are capped at 1.
    """
    place, width = np.array(start, dtype=float), np.minimum(width, 1.0)
    height, limit, last = np.zeros_like(place), np.full_like(place, 2.0), np.zeros_like(place)
    which = np.arange(len(place))
    for _ in range(60):
        share = np.maximum(precision, 1e-6 * np.sqrt(np.abs(height[which])))
        reach = share * width[which]
        below, middle, above = function(which, place[which, None] + reach[:, None] * [-1, 0, 1]).T
        slope = (above - below) / (2 * reach)
        bend = np.maximum((2 * middle - below - above) / reach**2, 1e-6)
        limit[which] /= np.where(slope * last[which] < 0, 2, 1)
        move = np.clip(slope / bend, -limit[which], limit[which])
        gain = slope * move - bend * move**2 / 2
        fitted = np.minimum(bend**-0.5, np.minimum(16 * width[which], 1))
        settled = (np.abs(move) < share * fitted) & (np.abs(np.log(fitted / width[which])) < 0.5)
        place[which] += move
        width[which], height[which], last[which] = fitted, middle + np.where(settled, gain, 0), move
        # A peak that lies hopelessly far below the highest needs no more digits.
        behind = height.max() - height[which]
        which = which[~(settled | ((behind > 1e3) & (gain < 1e-4 * behind)))]
        if not which.size:
            break
    return place, width, height
