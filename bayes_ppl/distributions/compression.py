"""A few components with signed weights that have the same CDF as very many similar ones.

A CDF is smooth in its parameters. So over a run of components that lie close together it is a polynomial
in them, which its values on a Chebyshev grid fix, and any weighted sum over the run is one over the grid.
"""

from __future__ import annotations

import numpy as np
from numpy.polynomial import chebyshev

from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array

#: Components in a run, and nodes along each direction in which their parameters vary.
RUN, _ORDER = 1 << 13, 8
#: A grid is used only if its two highest degrees move the run's CDF by less than this. Its own
#: error is then some hundreds of times smaller.
_TOLERANCE = 1e-9
_NODES = chebyshev.chebpts1(_ORDER)
_TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_NODES, _ORDER - 1))


@np.errstate(all="ignore")
def condensed(weights: Array, components: Distribution) -> tuple[Array, Distribution]:
    """Return weights and components in which each run that allows it is replaced by its grid."""
    varying = {name: value for name, value in components.parameters().items() if np.ndim(value)}

    def build(table: Array) -> Distribution:
        return type(components)(**components.parameters() | dict(zip(varying, table, strict=True)))

    parts = []
    for start in range(0, len(weights), RUN):
        shares = weights[start : start + RUN]
        table = np.array([value[start : start + RUN] for value in varying.values()], dtype=float)
        centre = table[:, [len(shares) // 2]]
        if np.all(components.support()[0] == 0) and table.min() > 0:
            # The law of a positive variable depends on ratios of its parameters.
            steps, rule, rougher = _grid(shares, np.log1p((table - centre) / centre))
            nodes = centre + centre * np.expm1(steps)
        else:
            steps, rule, rougher = _grid(shares, table - centre)
            nodes = centre + steps
        probes = build(centre).ppf(np.array([[0.02], [0.35], [0.85]]))
        error = np.abs(build(nodes).cdf(probes) @ (rule - rougher)).max()
        good = error <= _TOLERANCE * shares.sum() and len(rule) < len(shares)
        parts.append(np.vstack([rule, nodes] if good else [shares, table]))
    joined = np.concatenate(parts, axis=1)
    return joined[0], build(joined[1:])


def _grid(shares: Array, steps: Array) -> tuple[Array, Array, Array]:
    """Return a grid round the columns of ``steps``, its weights, and those without the top two degrees."""
    ranges = np.ptp(steps, axis=1, keepdims=True)
    scaled = steps / np.where(ranges > 0, ranges, 1)
    # Parameters often move together, and a box along their principal axes is then far smaller.
    axes = np.linalg.eigh(scaled @ scaled.T)[1]
    along = axes.T @ scaled
    low, high = along.min(axis=1), along.max(axis=1)
    used = np.flatnonzero(high - low > 1e-14)
    middle, half = (low + high) / 2, (high - low) / 2

    bases = [chebyshev.chebvander((along[i] - middle[i]) / half[i], _ORDER - 1).T for i in used]
    products = shares[None]
    for basis in bases[:-1]:
        products = (products[:, None] * basis).reshape(-1, len(shares))
    rule = np.reshape(products @ bases[-1].T if bases else shares.sum(), (_ORDER,) * len(used))
    rougher = rule[(slice(_ORDER - 2),) * len(used)]
    for _ in used:
        rule = np.tensordot(rule, _TO_COEFFICIENTS, (0, 0))
        rougher = np.tensordot(rougher, _TO_COEFFICIENTS[:-2], (0, 0))

    points = np.tile(middle[:, None], rule.size)
    points[used] += half[used, None] * _NODES[np.indices(rule.shape).reshape(len(used), rule.size)]
    return ranges * (axes @ points), np.ravel(rule), np.ravel(rougher)
