"""Densities against their own CDFs. The identity would take a wrong constant for part of the evidence."""

from __future__ import annotations

import numpy as np

from bayes_ppl.checks.answers.monte_carlo import Label, Mismatch, first_off, quantiles_of
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.model import Model
from bayes_ppl.core.protocols import LogDensity

_LEVELS = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
#: A density may be off by this share. Quadratures are held to a hundredth of it.
TOLERANCE = 1e-4
#: The slope of a CDF is taken over this much probability, and again over a quarter of it.
_STEP = 1e-4
#: A mode's log density may fall this far short, as it does 0.045 sd from a Normal's.
_MODE_TOLERANCE = 1e-3


@np.errstate(all="ignore")
def slope(reported: Distribution, label: Label) -> Mismatch | None:
    """Hold each element's density against the slope of its CDF, or its probabilities against the steps."""
    x = quantiles_of(reported, _LEVELS)
    density = reported.pdf(x)
    if reported.discrete:
        found = reported.cdf(x) - reported.cdf_below(x)
        # The CDF of a long count is itself a quadrature, whose error shows where the steps are tiny.
        error = np.where(np.fmax(found, density) > _STEP, 1e-7, np.inf)
    else:
        rough, found = (_slope(reported, x, step / density) for step in (_STEP, _STEP / 4))
        error = 4 * np.abs(found - rough) + found * 16 * np.spacing(np.abs(x)) * density / _STEP
    off = (np.abs(density - found) > TOLERANCE * found + error) | np.isnan(density)
    # One point may lie at a kink or an atom.
    return first_off(off.sum(axis=0) > len(x) / 2, label, "The density of ", density[2], found[2])


def _slope(reported: Distribution, x: Array, step: Array) -> Array:
    step = np.nan_to_num(step, posinf=0)
    return (reported.cdf(x + step) - reported.cdf(x - step)) / ((x + step) - (x - step))


@np.errstate(all="ignore")
def mode(reported: Distribution, label: Label) -> Mismatch | None:
    """Look for a higher density than at the reported mode, beside it and across the bulk."""
    x, peak = quantiles_of(reported, _LEVELS), np.broadcast_to(reported.mode(), reported.shape)
    step = 1 if reported.discrete else (x[-1] - x[0]) / 40
    x = np.concatenate([x, np.clip([peak - step, peak + step], x[0], x[-1])])
    heights = reported.logpdf(x)
    highest = np.take_along_axis(x, np.argmax(heights, axis=0, keepdims=True), 0)[0]
    wrong = np.isnan(peak) | (heights.max(axis=0) > reported.logpdf(peak) + _MODE_TOLERANCE)
    return first_off(wrong, label, "The mode of ", peak, highest)


@np.errstate(all="ignore")
def excess_over_factors(joint: Joint, draws: Values) -> float:
    """Return how far a joint's own formula for its log density lies above the product of its factors."""
    own = joint.log_density(draws)
    gaps = own - Joint.log_density(joint, draws)
    gaps = gaps[np.isfinite(gaps)]
    gap = float(np.median(gaps)) if len(gaps) else 0.0
    return gap if abs(gap) > TOLERANCE + 4 * np.median(np.abs(gaps - gap) if len(gaps) else 0) else 0.0


@np.errstate(all="ignore")
def excess_over_textbook(model: Model, textbook: LogDensity, draws: Values, rounding: float) -> float:
    """Return the typical gap between the model's log prior plus log likelihood and ``textbook``.

    It is 0 where the identity's ``rounding`` explains it, and NaN if most of ``draws`` cannot tell.
    """
    theirs, terms = textbook.evaluate(draws)[0], model.log_likelihood(draws)
    ours = model.prior_distribution().log_density(draws) + terms.reshape(len(theirs), -1).sum(axis=1)
    gap = float(np.sort(np.where(np.isfinite(theirs), np.abs(ours - theirs), np.nan))[len(ours) // 2])
    return 0.0 if gap <= TOLERANCE + 10 * rounding else gap


@np.errstate(all="ignore")
def likelihood_gain(model: Model, draws: Values) -> float:
    """Return how far the log likelihood rises from ``maximum_likelihood`` on the way to any of ``draws``.

    Variables and elements that have no such estimate keep their draws. NaN if it is nowhere defined.
    """
    best = {
        name: np.where(np.isnan(value), draws[name], value).astype(draws[name].dtype)
        for name, value in model.maximum_likelihood().items()
    }

    def log_likelihood(share: float) -> Array:
        moved = {n: x + share * (draws[n] - x) if x.dtype.kind == "f" else x for n, x in best.items()}
        terms = model.log_likelihood(draws if share == 1 else {**draws, **moved})
        return terms.reshape(len(terms), -1).sum(axis=1)

    top = log_likelihood(0)
    gains = np.array([log_likelihood(share) - top for share in (0.01, 0.1, 1)])
    gain = float(np.fmax.reduce(gains - 1e-12 * np.abs(np.nan_to_num(top, neginf=0)), axis=None))
    return 0.0 if gain <= _MODE_TOLERANCE else gain
