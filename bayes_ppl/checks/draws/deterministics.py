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
from bayes_ppl.core.joint import end_to_end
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
        given = read(draws, shapes, dims=density.dims, coords=density.coords).values
    except InputError:
        # The variables have been read already, so it is something else that bears a Deterministic's name.
        return test
    if not (set(density.names) < set(given) and set(density.names) <= set(usable(given)[0])):
        return test
    flat = end_to_end(given)
    width = density.data_size + sum(x[0].size for x in flat.values())
    rows = slice(None, None, 1 + len(flat[density.names[0]]) // int(np.clip(_NUMBERS // width, 10, _DRAWS)))
    flat, rng = {name: x[rows] for name, x in flat.items()}, reference_generator()
    points = {n: flat[n].astype(np.int64 if n in density.discrete else float) for n in density.names}
    nudged = {
        n: x if n in density.discrete else x + _step(x) * rng.normal(size=x.shape) for n, x in points.items()
    }
    true, moved = density.compute(points), density.compute(nudged)
    faults, names = [], [name for name in true if name in flat and np.isfinite(true[name]).any()]
    for name in names:
        if off := _how_far_off(flat[name], true[name].astype(float), moved[name]):
            how = (
                f"off by {off:.2g} on average"
                if np.isfinite(off)
                else "NaN or infinite where it gives numbers"
            )
            message = f"The draws of {name} are not what the model computes from those of its variables"
            faults.append(Fault(name, "answer", f"{message}: they are {how}."))
    checked = (*test.checked, f"the draws of {', '.join(names):.200}, by computing them afresh")
    return replace(test, faults=tuple(faults), p_value=0.0 if faults else test.p_value, checked=checked)


def _how_far_off(given: Array, true: Array, moved: Array) -> float:
    """Return the mean error of the worst element that is wrong, or 0. ``moved`` shows what rounding does."""
    # Rounding may have carried a variable onto a pole, as in the logit of 0, and there nothing is known.
    known, finite = np.isfinite(true) & ~np.isinf(moved), np.isfinite(given)
    true, given = np.where(known, true, 0), np.where(finite, given, 0)
    slack = 4 * np.nan_to_num(np.abs(moved - true)) + _step(given) + _SIZE * np.abs(true)
    slack = np.where(known, slack + _SPREAD * np.abs(true - np.median(true, axis=0)), 0)
    errors = np.where(known & finite, np.abs(given - true), 0)
    # Rounding may carry the odd draw across a jump.
    often = _OFTEN * known.sum(axis=0)
    if ((known & ~finite).sum(axis=0) > often).any():
        return np.inf
    wrong = ((errors > slack).sum(axis=0) > often) & (errors.sum(axis=0) > slack.sum(axis=0))
    return float(np.max(errors.sum(axis=0) / known.sum(axis=0), where=wrong, initial=0))


def _step(x: Array) -> Array:
    grid = rounding.detect(x)
    return grid.step(x) if grid else np.abs(np.spacing(x, dtype=float))
