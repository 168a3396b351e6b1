"""Linear constraints that every exact draw keeps: a fixed sum, or the symmetry of a matrix.

The uniforms of such a variable leave out the directions in which it cannot move, so no average sees them.
"""

from __future__ import annotations

import math

import numpy as np

from bayes_ppl.checks.draws import rounding
from bayes_ppl.checks.draws.averages import ALL_PAIRS
from bayes_ppl.checks.result import Fault
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.distributions.empirical import reference_generator

#: A weighted sum of standardised elements is fixed if its variance is below this, which is rounding error.
_FIXED = 1e-12
#: Draws may miss it by this many sds, besides their rounding, as a sampler in single precision would.
_SLACK = 0.01
#: This many draws are measured, and this many more exact ones are taken than there are elements.
_DRAWS = 200


def broken_constraints(exact: Joint, flat: Values) -> list[Fault]:
    """Return a fault for each continuous vector or matrix whose draws mostly break such a constraint."""
    sizes = {name: math.prod(shape) for name, shape in exact.shapes.items()}
    if sum(sizes.values()) > ALL_PAIRS or max(sizes.values()) < 2:
        return []
    rng = reference_generator()
    example = exact.draw(1, rng)
    factors = {name: exact.given(name, example) for name in exact.factors if name in flat}
    names = [name for name, factor in factors.items() if factor.event_ndim and not factor.discrete]
    known = exact.draw(max(sizes[name] for name in names) + _DRAWS, rng) if names else {}
    return [
        Fault(
            name,
            "support",
            f"The draws of {name} break a constraint that every exact draw keeps, such as a fixed sum or "
            f"symmetry, by about {miss:.2g} sd.",
        )
        for name in names
        if (miss := _miss(known[name], flat[name]))
    ]


@np.errstate(all="ignore")
def _miss(known: Array, draws: Array) -> float:
    """Return the median distance of ``draws`` from the plane of ``known``, in sds, or 0 if it is slight."""
    chosen = draws[np.linspace(0, len(draws) - 1, _DRAWS).astype(int)]
    known, x = known.reshape(len(known), -1), chosen.reshape(_DRAWS, -1).astype(float)
    known, x = _drawn_in(known, known), _drawn_in(x, known)
    # An element that is nearly always 0 would be magnified without end by its own sd.
    centre, scale = known.mean(axis=0), np.maximum(known.std(axis=0), x.std(axis=0))
    scale = np.where(scale > 0, scale, 1)
    z = (known - centre) / scale
    if not np.isfinite(z).all():
        return 0.0
    variances, axes = np.linalg.eigh(z.T @ z / len(z))
    distances = np.linalg.norm((x - centre) / scale @ axes[:, variances < _FIXED], axis=1)
    grid = rounding.detect(draws)
    rounded = np.linalg.norm(grid.step(x) / scale, axis=1) / 2 if grid else 0.0
    return float(np.median(distances)) if np.median(distances - rounded) > _SLACK else 0.0


def _drawn_in(rows: Array, known: Array) -> Array:
    """Move wild ``rows``, which would swamp the rest, towards a central draw. That keeps any constraint."""
    anchor = known[np.argmin(np.abs(known - np.median(known, axis=0)).max(axis=1))]
    radius = max(np.quantile(np.abs(known - anchor).max(axis=1), 0.75), np.abs(anchor).max())
    far = np.abs(rows - anchor).max(axis=1, keepdims=True)
    return np.where(far > radius, anchor + (rows - anchor) * radius / far, rows)
