"""A claimed marginal density at single points, where a CDF is blind: far out, and in how variables depend.

The model's marginal density at a point is its evidence with those variables held there.
"""

from __future__ import annotations

import contextlib
import math

import numpy as np

from bayes_ppl.checks.claims.scales import on_scale_of
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Values
from bayes_ppl.core.protocols import Support
from bayes_ppl.derivation.derive import counted, derive
from bayes_ppl.derivation.posterior import DerivedPosterior
from bayes_ppl.derivation.solution import Problem
from bayes_ppl.derivation.space import Space

_PATIENCE = 0.05
#: A Deterministic whose CDF is coarser than this is tried in place of up to so many variables.
_FINE, _MOST_SWAPS = 1e-6, 3
#: The probabilities beyond the points that are tried in each tail.
_TAILS = np.array([1e-5, 1e-11])


def bound(truth: DerivedPosterior) -> float:
    """Return how far the log of a derived evidence may be off; its own error is only an estimate."""
    return 2 * truth.normaliser_error


def with_variable(truth: DerivedPosterior, name: str) -> DerivedPosterior:
    """Return the posterior with a Deterministic in place of a variable, if that gives it a finer marginal."""
    density = truth.density
    if name in density.shapes or density.deterministics[name] or truth.error_of(name) < _FINE:
        return truth
    for old in [other for other, shape in density.shapes.items() if not shape][:_MOST_SWAPS]:
        moved = on_scale_of(density, [name, *(other for other in density.shapes if other != old)])
        if moved is not density:
            with contextlib.suppress(InputError):
                # Each of its points costs a search, which the count of work does not see.
                found = derive(moved, progress=False, patience=_PATIENCE / 50)
                if found.error_of(name) < truth.error_of(name):
                    return found
    return truth


@np.errstate(all="ignore")
def log_marginal(truth: DerivedPosterior, point: Values) -> tuple[float, float]:
    """Return the log marginal density at ``point``, and a bound on its error; NaN if it was not found.

    Elements that are NaN are integrated out.
    """
    density = truth.density
    for name, x in point.items():
        support = density.supports.get(name, Support())
        if np.any(x < support.lower) or np.any(x > support.upper):
            return -math.inf, 0.0
    if set(point) == set(density.shapes) and not any(np.isnan(x).any() for x in point.values()):
        whole = {
            name: np.asarray(x, int if name in density.discrete else float)[None] for name, x in point.items()
        }
        rounding = 16 * density.epsilon * float(density.evaluate(whole)[1][0])
        return float(truth.log_density(whole)[0]), bound(truth) + rounding
    space = Space(density)
    try:
        space.hold(point)
        with counted(space, _PATIENCE, False) as target:
            held = DerivedPosterior(Problem(target, np.random.default_rng(0)).solve())
    except InputError:
        return math.nan, math.inf
    return held.log_normaliser - truth.log_normaliser, bound(held) + bound(truth)


@np.errstate(all="ignore")
def far_points(claimed: Distribution, true: Distribution) -> Array:
    """Return, for each element, values in both tails of the claim, and just beyond any bound of its own."""
    column = (-1, *[1] * len(claimed.shape))
    lower, middle, upper = (claimed.ppf(level) + np.zeros(claimed.shape) for level in (0.25, 0.5, 0.75))
    rows = [*(claimed.ppf(np.r_[_TAILS, 1 - _TAILS].reshape(column)) + np.zeros(claimed.shape))]
    step = 1 if claimed.discrete else (upper - lower) / 10
    for sign, own, right in zip((-1, 1), claimed.support(), true.support(), strict=True):
        beyond = np.where(
            np.isfinite(own), own + sign * step, middle + sign * 20 * np.maximum(upper - lower, step)
        )
        beyond = np.where(sign * (right - beyond) >= 0, beyond, (own + right) / 2)
        rows.append(np.where(np.isfinite(own) & (own == right), np.nan, beyond))
    return np.round(rows) if claimed.discrete else np.array(rows)
