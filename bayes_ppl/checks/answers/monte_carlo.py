"""Reported numbers against draws. Each function returns what is off, or None.

``draws`` lead with one axis of draws, which are worth ``effective`` independent ones. A right number must
pass however heavy its tails, so each comparison allows for the mass that so many draws would miss.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.table import contrasted
from bayes_ppl.distributions.empirical import Empirical
from bayes_ppl.distributions.mixture import Mixture

#: A right number lies this many standard errors out twice in a billion comparisons.
STANDARD_ERRORS = 6.0
#: An event with this many expected draws is missed as seldom.
_SURELY_SEEN = 20.0
#: The quantiles that are tried: the ends of the 95% interval, the median, and others between.
_LEVELS = np.array([0.005, 0.025, 0.1, 0.25, 0.4, 0.5, 0.6, 0.75, 0.9, 0.975, 0.995])
#: Tails are followed down to this probability, below which a quadrature's quantiles are not resolved.
_DEEPEST = 1e-10
#: A draw or quantile below this, or above its reciprocal, may have underflowed or overflowed on the way.
_TINY = 1e-200

#: Takes the flat index of an element, and returns its name.
type Label = Callable[[int], str]


@dataclass(frozen=True)
class Mismatch:
    """A number as it was ``reported`` and as it was ``found``; ``others`` counts more that are off."""

    subject: str
    reported: float
    found: float
    others: int

    def sentence(self, source: str) -> str:
        """Say what is off; ``source`` leads to the number that was found, as in "the draws give"."""
        reported, found = contrasted(self.reported, self.found)
        others = f" Other elements that are off: {self.others:,}." if self.others else ""
        return f"{self.subject} is reported as {reported}, but {source} {found}.{others}"


def first_off(wrong: Array, label: Label, what: str, reported: Array, found: Array) -> Mismatch | None:
    """Return the first element that is ``wrong``; ``what`` leads its label, as in "The mean of "."""
    indices = np.flatnonzero(wrong)
    if not len(indices):
        return None
    ours, theirs = (np.broadcast_to(x, np.shape(wrong)).flat[indices[0]] for x in (reported, found))
    return Mismatch(what + label(indices[0]), ours, theirs, len(indices) - 1)


@np.errstate(all="ignore")
def expectation(value: Array, draws: Array, effective: float, label: Label) -> Mismatch | None:
    """Hold ``value`` against the mean of ``draws``."""
    x = draws.astype(float)
    mean = x[0] + (x - x[0]).mean(axis=0)
    squares = np.square(x - mean)
    # What the draws missed is as large as their range, and matters the more as one draw dominates.
    reach = 1.0 if draws.dtype == bool else np.ptp(x, axis=0)
    reach = np.where(reach > 0, reach, np.abs(x).max() or np.inf)
    dominance = np.nan_to_num(squares.max(axis=0) / squares.sum(axis=0)) if draws.dtype != bool else 0.0
    missed = reach * np.maximum(_SURELY_SEEN / effective, dominance**2)
    allowed = STANDARD_ERRORS * np.sqrt(squares.mean(axis=0) / effective) + missed + _rounding(mean)
    return first_off(
        np.isfinite(mean) & ~(np.abs(value - mean) <= allowed), label, "The value of ", value, mean
    )


@np.errstate(all="ignore")
def distribution(reported: Distribution, draws: Array, effective: float, label: Label) -> Mismatch | None:
    """Hold each element's quantiles, CDF, mean and sd against ``draws``."""
    if isinstance(reported, Empirical):
        effective = 1 / (1 / effective + 1 / len(reported.draws))
    x = draws.astype(float)
    return _quantiles(reported, x, effective, label) or _moments(reported, x, effective, label)


def quantiles_of(reported: Distribution, levels: Array = _LEVELS) -> Array:
    """Return the quantiles of every element, with a leading axis over ``levels``."""
    found = reported.ppf(levels.reshape(-1, *[1] * len(reported.shape)))
    return np.broadcast_to(np.asarray(found, dtype=float), (len(levels), *reported.shape))


def _rounding(x: Array) -> Array:
    return np.nan_to_num(16 * np.spacing(np.abs(x))) + _TINY


def _quantiles(reported: Distribution, x: Array, effective: float, label: Label) -> Mismatch | None:
    def slack(p: Array) -> Array:
        return STANDARD_ERRORS * np.sqrt(np.abs(p * (1 - p)) / effective) + _SURELY_SEEN / effective

    points, x = quantiles_of(reported), np.clip(x, -1 / _TINY, 1 / _TINY)
    for level, q, cdf, sf in zip(_LEVELS, points, reported.cdf(points), reported.sf(points), strict=True):
        near = np.clip(q, -1 / _TINY, 1 / _TINY)
        below, at_most = (x < near - _rounding(near)).mean(axis=0), (x <= near + _rounding(near)).mean(axis=0)
        if (wrong := (at_most < level - slack(level)) | (below > level + slack(level))).any():
            found = np.quantile(x, level, axis=0, method="inverted_cdf")
            return first_off(wrong, label, f"The {100 * level:g}% quantile of ", q, found)
        if reported.discrete:
            below = at_most
        for p in (cdf, 1 - sf):
            if (wrong := (q == near) & ~((p >= below - slack(p)) & (p <= at_most + slack(p)))).any():
                return first_off(wrong, label, "A probability from the CDF of ", p, at_most)
    return None


def _moments(reported: Distribution, x: Array, effective: float, label: Label) -> Mismatch | None:
    mean, variance = (np.broadcast_to(each, x.shape[1:]) for each in (reported.mean(), reported.var()))
    centre = x[0] + (x - x[0]).mean(axis=0)
    squares = np.square(x - centre)
    scatter, rounding = squares.mean(axis=0), _rounding(centre)
    # An infinite variance may come from a tail too rare to see, and leaves the mean untestable.
    judged = np.isfinite(scatter) & (variance != np.inf)
    allowed = STANDARD_ERRORS * np.sqrt(np.fmax(variance, scatter) / effective) + rounding
    if (wrong := judged & ~(np.abs(mean - centre) <= allowed)).any():
        return first_off(wrong, label, "The mean of ", mean, centre)
    allowed = STANDARD_ERRORS * squares.std(axis=0) / np.sqrt(effective) + rounding**2
    allowed += scatter * (STANDARD_ERRORS**2 / effective)
    wrong, excess = judged & ~(scatter - variance <= allowed), variance - scatter - allowed
    if (judged & (excess > 0)).any():
        wrong |= judged & (excess > _variance_in_tails(reported, centre, _SURELY_SEEN / effective))
    return first_off(wrong, label, "The sd of ", np.sqrt(variance), np.sqrt(scatter))


def _variance_in_tails(reported: Distribution, centre: Array, mass: float) -> Array:
    """Bound the variance in both tails of probability ``mass``; infinite unless it is seen to die away."""
    edges = np.geomspace(min(mass, 0.25), _DEEPEST, 16)
    ends = quantiles_of(reported, np.concatenate([edges[1:], 1 - edges[1:]]))
    terms = np.square(ends - centre).reshape(2, -1, *reported.shape).sum(axis=0)
    terms *= -np.diff(edges).reshape(-1, *[1] * len(reported.shape))
    # Beyond the deepest quantile may lie the far end of a bounded support, or a mixture's rarest component.
    low, high = reported.support()
    furthest = np.nan_to_num(np.square(np.subtract(high, low, dtype=float)), posinf=0)
    if isinstance(reported, Mixture):
        furthest = np.max(np.square(reported.components.mean() - centre) + reported.components.var())
    total = terms.sum(axis=0)
    return np.where(terms[-1] < 1e-3 * total, total + _DEEPEST * furthest, np.inf)
