"""Draws of a model's Deterministics, held against the draws of the variables that determine them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from bayes_ppl.checks.draws import rounding
from bayes_ppl.checks.draws.loading import read
from bayes_ppl.checks.draws.testable import usable
from bayes_ppl.checks.result import DrawsTest, Fault
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.protocols import LogDensity
from bayes_ppl.distributions.empirical import reference_generator

#: At most this many draws are computed afresh, and fewer if they would hold more than that many numbers.
_DRAWS, _NUMBERS = 500, 2_000_000
#: Besides rounding, they may be off by this share of their spread and that of their size, as in float32.
_SPREAD, _SIZE = 0.01, 1e-5
#: More than this share of them must be further off.
_OFTEN = 0.05


@np.errstate(all="ignore")
def with_deterministics(test: DrawsTest, density: LogDensity, draws: Any) -> DrawsTest:
    """Add a fault for each Deterministic among ``draws`` that is not what the model makes of the rest."""
    if test.faults or not density.deterministics:
        return test
    shapes = {**density.shapes, **density.deterministics}
    try:
        flat = usable(read(draws, shapes, dims=density.dims, coords=density.coords).values)[0]
    except InputError:
        # The variables have been read already, so it is something else that bears a Deterministic's name.
        return test
    if not set(density.names) < set(flat):
        return test
    width = density.data_size + sum(x[0].size for x in flat.values())
    rows = slice(None, None, 1 + len(flat[density.names[0]]) // int(np.clip(_NUMBERS // width, 10, _DRAWS)))
    flat, rng = {name: x[rows] for name, x in flat.items()}, reference_generator()
    points = {n: flat[n].astype(np.int64 if n in density.discrete else float) for n in density.names}
    nudged = {
        n: x if n in density.discrete else x + _step(x) * rng.normal(size=x.shape) for n, x in points.items()
    }
    true, moved = density.compute(points), density.compute(nudged)
    faults, names = [], [name for name in true if name in flat]
    for name in names:
        x = true[name].astype(float)
        slack = 4 * np.nan_to_num(np.abs(moved[name] - x)) + _step(flat[name]) + _SIZE * np.abs(x)
        slack += _SPREAD * np.abs(x - np.median(x, axis=0))
        errors = np.abs(flat[name] - x)
        # Rounding may carry the odd draw across a jump.
        often = np.mean(errors > slack, axis=0) > _OFTEN
        if (wrong := errors.mean(axis=0)[often & (errors.sum(axis=0) > slack.sum(axis=0))]).size:
            message = (
                f"The draws of {name} are not what the model computes from those of its variables: they are "
                f"off by {wrong.max():.2g} on average."
            )
            faults.append(Fault(name, "answer", message))
    checked = (*test.checked, f"the draws of {', '.join(names):.200}, by computing them afresh")
    return replace(test, faults=tuple(faults), p_value=0.0 if faults else test.p_value, checked=checked)


def _step(x: Array) -> Array:
    grid = rounding.detect(x)
    return grid.step(x) if grid else np.abs(np.spacing(x, dtype=float))
