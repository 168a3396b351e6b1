"""Adaptive Gauss-Legendre panels, with running integrals and an error estimate from the same values."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.polynomial import legendre

from bayes_ppl.errors import InputError
from bayes_ppl.numerics.arrays import Array

_ORDER = 32
_MOST_ROUNDS, _MOST_PANELS = 60, 4000

_x, _w = legendre.leggauss(_ORDER)
_to_coefficients = legendre.legvander(_x, _ORDER - 1) * _w[:, None] * (np.arange(_ORDER) + 0.5)

#: Nodes and weights on a panel of unit width.
NODES, WEIGHTS = (_x + 1) / 2, _w / 2
# Values at the nodes, times these, give the integral up to each node, and from each node on.
_UP_TO = legendre.legval(_x, legendre.legint(_to_coefficients.T, lbnd=-1)) / 2
_FROM = np.ascontiguousarray(_UP_TO[::-1, ::-1])
# The integral over the panel, and the last two Legendre coefficients: what a shorter series would miss.
_CHECKED = np.column_stack([WEIGHTS, _to_coefficients[:, -2:]])


def _times(values: Array, matrix: Array) -> Array:
    return (values.reshape(-1, _ORDER) @ matrix).reshape(*values.shape[:-1], -1)


def running(values: Array, masses: Array, *, from_above: bool = False) -> Array:
    """Return the integral from one end to every node.

    ``values`` is (rows, panels, nodes) and already multiplied by the panels' widths; ``masses`` holds
    the integral over each panel. Nothing is subtracted, so a far tail keeps its digits.
    """
    within = _times(values, _FROM if from_above else _UP_TO)
    if from_above:
        within[:, :-1] += masses[:, :0:-1].cumsum(axis=1)[:, ::-1, None]
    else:
        within[:, 1:] += masses[:, :-1].cumsum(axis=1)[:, :, None]
    return within


def integrate(
    integrands: Callable[[Array, Array], Array], edges: Array, relative: float, absolute: float
) -> tuple[Array, Array, Array]:
    """Halve panels until each integrand is resolved on each; return the integrals, errors and edges.

    ``integrands(starts, widths)`` gets two (panels, 1) columns, and returns (rows, panels, nodes) values
    multiplied by the widths. The first ``edges`` must be close enough that no peak hides between nodes.
    """
    for _ in range(_MOST_ROUNDS):
        starts = edges[:-1, None]
        widths = edges[1:, None] - starts
        sums = np.abs(_times(integrands(starts, widths), _CHECKED))
        totals, errors = sums[..., 0].sum(axis=1), sums[..., 1] + sums[..., 2]
        resolved = errors <= (relative * totals + absolute)[:, None]
        if resolved.all():
            return totals, errors.sum(axis=1), edges
        middles = (starts + widths / 2)[~resolved.all(axis=0), 0]
        finer = np.union1d(edges, middles)
        if not len(edges) < len(finer) <= _MOST_PANELS:
            break
        edges = finer
    raise InputError(
        "the arms cannot be compared to the stated accuracy: their posteriors are too narrow or too "
        "extreme for 64-bit numbers. Use a less extreme prior, or measure from a nearer origin."
    )
