"""The model that the sampler runs, against the textbook model.

A counterpart leaves some variables out and rewrites others. It is the same model if its density, less the
Jacobian, is the textbook's with the conditionals of the left-out variables divided away. The identity has
proved those conditionals by then.
"""

from __future__ import annotations

import numpy as np

from bayes_ppl import backends
from bayes_ppl.checks.answers import monte_carlo
from bayes_ppl.checks.identity.residual import take
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.model import Counterpart
from bayes_ppl.core.protocols import LogDensity
from bayes_ppl.distributions.lifetimes import Uniform

#: The densities are compared at this many points, of which rounding must spare some.
_POINTS, _FEWEST_POINTS = 120, 10
#: The two log densities may part by this much, beyond their rounding.
_TOLERANCE = 1e-5
_ROUNDING = 1e3 * float(np.finfo(float).eps)


class NotComparableError(Exception):
    """The counterpart is written in a way that this check cannot undo."""


@np.errstate(all="ignore")
def mismatch(
    counterpart: Counterpart, textbook: LogDensity, exact: Joint, draws: Values, rng: np.random.Generator
) -> str | None:
    """Return a sentence if ``counterpart`` is not ``textbook``; ``draws`` come from ``exact``."""
    rewritten = backends.rewritten(counterpart.model, exact.names)
    left_out = [name for name in exact.names if name not in rewritten.gives]
    separable = all(
        name in exact.factors and (name in left_out or not set(exact.parents(name)) & set(left_out))
        for name in (exact.names if left_out else ())
    )
    if not (rewritten.invertible and separable):
        raise NotComparableError
    values, theirs, their_size = rewritten.at(
        take(draws, np.arange(len(draws[exact.names[0]]))[:_POINTS]), rng
    )
    finite = np.flatnonzero(np.isfinite(theirs))
    values, theirs, their_size = take(values, finite), theirs[finite], their_size[finite]
    if len(finite) < _FEWEST_POINTS:
        raise NotComparableError
    for name in (name for name in exact.factors if name in left_out):
        values[name] = exact.given(name, values).draw(rng, (len(theirs), *exact.shapes[name]))

    def marginal(points: Values) -> tuple[Array, Array]:
        density, size = textbook.evaluate(points)
        for name in left_out:
            density = density - exact.given(name, points).logpdf(points[name]).reshape(len(size), -1).sum(
                axis=1
            )
        return density, size

    ours, size = marginal(values)
    error = _ROUNDING * (size + their_size)
    for _ in range(2):
        # Each element moves its own way, as only that shows an ill-conditioned matrix.
        steps = {name: _ROUNDING * rng.choice([-1, 1], values[name].shape[1:]) for name in rewritten.gives}
        moved = {name: values[name] * (1 + steps[name]) for name in steps if name not in textbook.discrete}
        error += np.abs(marginal({**values, **moved})[0] - ours)
    usable = np.isfinite(ours) & (error < 1e-2)
    if usable.sum() < _FEWEST_POINTS:
        raise NotComparableError
    gaps, error = (theirs - ours)[usable], error[usable]
    gaps -= np.median(gaps[error <= np.median(error)])
    off = np.abs(gaps) > _TOLERANCE + error + np.median(error)
    if off.sum() > 2:
        return (
            "The model that the sampler runs, counterpart(), is not to_pymc(): their log densities differ by "
            f"up to {np.abs(gaps[off]).max():.2g} more at some points than at others."
        )
    return _completion(counterpart, exact, draws, left_out, rng)


def _completion(
    counterpart: Counterpart, exact: Joint, draws: Values, left_out: list[str], rng: np.random.Generator
) -> str | None:
    """Hold the draws that fill in the left-out variables against their conditionals."""
    if counterpart.complete is None:
        return None
    kept = {name: x for name, x in draws.items() if name not in left_out}
    values = {**kept, **counterpart.complete(kept, rng)}
    for name in left_out:
        factor, x = exact.given(name, values), values[name].astype(float)
        step = 0 if factor.discrete else np.maximum(np.spacing(np.abs(x)), 1e-300)
        low, high = factor.cdf_below(x - step), factor.cdf(x + step)
        uniforms = (low + (high - low) * rng.random(x.shape)).ravel()
        if not factor.event_ndim and monte_carlo.distribution(Uniform(1.0), uniforms, len(uniforms), str):
            return (
                f"counterpart() fills in {name} with draws that do not follow its conditional distribution."
            )
    return None
