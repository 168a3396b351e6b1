"""The accounts of a series that are weighed, and their priors. Both engines start from these.

An account is a choice of outliers (a ``Reading``), of a ``Noise`` and of a ``Form``. Whatever the user did
not state follows the points that the reading keeps, so an outlier moves no prior.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from bayes_ppl.core.inputs import Array
from bayes_ppl.distributions.discrete import Poisson
from bayes_ppl.models.change_point.rivals import robust

#: The default shape of the prior on a variance: the least that leaves every posterior sd finite.
SHAPE = 2.0
#: The shape among frequent changes, where no segment can pay for a variance of its own.
FIRM = 10.0
#: Evenly spaced in artanh, so the variance of a long mean is never more than 1.42 times that of the nearest.
CORRELATIONS = tuple(np.tanh(0.35 * np.arange(8)).tolist())
#: The prior sd of a slope or a bend over the whole series, in prior sds of a level.
STEEPNESS = 4.0
#: Prior probabilities: the textbook's assumption is the likeliest in each case.
CORRELATED, TREND, SLOPED = 0.3, 0.25, 0.15
#: Those of a curve, by degree. Eight follows growth, decay and saturation to a hundredth of their range.
CURVED = {2: 0.02, 4: 0.003, 8: 0.003}
HIGHEST = max(CURVED)
#: Real counts are seldom independent and Poisson, so each rival has even odds.
CORRELATED_COUNTS, OVERDISPERSED = 0.5, 0.5
#: The share of a smooth series' variance that its noise is expected to hold.
WANDERING = 0.1
#: The square root of a Poisson count plus this has a variance near 1/4 (Anscombe, 1948).
ANSCOMBE = 0.375


class Form(NamedTuple):
    """Whether the series changes, and the degree of its segments: None if each may be flat or sloped."""

    changes: bool
    degree: int | None
    #: The prior probability, given whether it changes.
    share: float


_SHARES = {0: 1 - TREND - sum(CURVED.values()), 1: TREND, **CURVED}
STEADY = tuple(Form(False, degree, share) for degree, share in _SHARES.items())
ONE_CHANGE = (*STEADY, Form(True, 0, 1 - SLOPED), Form(True, 1, SLOPED))
MANY_CHANGES = (*STEADY, Form(True, None, 1.0))


@dataclass(frozen=True)
class Stated:
    """What the user said of the prior, on the scale of the values; None leaves it to the data."""

    mean: float | None = None
    sd: float | None = None
    count: float | None = None
    shape: float | None = None
    scale: float | None = None
    variance: float | None = None
    #: The number of changes that a scan found obvious, where there may be many.
    obvious: int = 1


@dataclass(frozen=True)
class Noise:
    """AR(1) noise of variance InverseGamma(shape, scale), about levels of variance ``variance / count``."""

    correlation: float
    shape: float
    scale: float
    count: float
    probability: float
    #: The number of changes to expect, where there may be many.
    changes: float = 1.0
    overdispersed: bool = False

    @property
    def sloped(self) -> float:
        """The chance that one of many segments has a slope: a series that wanders as often drifts."""
        return 0.5 if self.correlation else SLOPED


@dataclass(frozen=True, eq=False)
class Reading:
    """A series without the points at ``outliers``, which are Cauchy(``mean``, ``outlier_scale``) instead.

    ``positions`` are the rows of the ``values`` that remain, and ``clock`` their times, from 0 to 1.
    """

    positions: Array
    values: Array
    clock: Array
    mean: float
    noises: tuple[Noise, ...]
    outliers: Array
    outlier_scale: float
    log_prior: float

    @property
    def rounding(self) -> float:
        """About how far a log evidence may be off, as slopes far steeper than the noise cancel digits."""
        least = min(noise.scale / noise.shape for noise in self.noises)
        return 2e-16 * self.values.size * robust.variance_from_slopes(self.values) / least

    def split_at(self, row: int) -> Array:
        """Return the kept points that start two segments, of which the second begins nearest to ``row``."""
        return np.array([0, np.clip(np.searchsorted(self.positions, row), 1, self.positions.size - 1)])


def design(time: Any, start: Any, degree: int) -> list[Any]:
    """Return the terms of a curve at ``time``, in a segment that begins at ``start``.

    They are 1, the time since then and its square; and then Legendre polynomials, from 0 at the start, whose
    size falls with the square of their degree so that a smoother curve is the likelier.
    """
    since = time - start
    terms = [1.0, since] if degree < 2 else [1.0, since, since * since]
    for power in range(3, degree + 1):
        now, then = (special.eval_legendre(power, 2 * each - 1) for each in (time, start))
        terms.append((now - then) * ((0.75 / power) ** 2))
    return terms[: degree + 1]


def roots(counts: Array) -> Array:
    """Return counts on the scale where Poisson noise has about the same variance at every rate."""
    return np.sqrt(counts + ANSCOMBE)


def root_moments(rate: float) -> tuple[float, float]:
    """Return the mean and the variance of the root of a Poisson count."""
    if rate > 50:
        return math.sqrt(rate + ANSCOMBE - 0.25), 0.25
    counts = np.arange(120.0)
    chances = Poisson(rate).pmf(counts)
    mean = float(chances @ roots(counts))
    return mean, float(chances @ np.square(roots(counts) - mean))


def readings(values: Array, clock: Array, stated: Stated, *, counts: bool, screen: bool) -> list[Reading]:
    """Return the series as it stands and without each set of suspect points.

    With ``screen``, correlations that the differences of neighbours rule out get no prior weight.
    """
    present = np.flatnonzero(~np.isnan(values))
    # The roots of two counts in a row differ by 0.56 at most.
    resolution = 0.56 if counts else stated.variance and math.sqrt(stated.variance)
    bounds = robust.correlation_range(values[present])
    choices = [present[:0], *robust.suspects(values[present], resolution)]
    odds = robust.log_prior_of_outliers(np.array([each.size for each in choices]), present.size)
    found = []
    for chosen, log_prior in zip(choices, odds - np.logaddexp.reduce(odds), strict=True):
        kept, outliers = np.delete(present, chosen), present[chosen]
        x = values[kept]
        mean = float(x.mean()) if stated.mean is None else stated.mean
        noises = tuple(_noises(x, mean, stated, bounds, counts=counts, screen=screen))
        total = sum(noise.probability for noise in noises)
        noises = tuple(replace(noise, probability=noise.probability / total) for noise in noises)
        width = float(np.median(np.abs(values[outliers] - mean))) if outliers.size else 0.0
        width = max(width, math.sqrt(noises[0].scale / noises[0].shape))
        found.append(Reading(kept, x, clock[kept], mean, noises, outliers, width, float(log_prior)))
    return found


def _noises(
    x: Array, mean: float, stated: Stated, bounds: tuple[float, float], *, counts: bool, screen: bool
) -> Iterator[Noise]:
    coarse, spread = robust.is_coarse(x), float(x.var())
    known = _poisson_variance(x) if counts else stated.variance
    shape, variance = _variance_prior(x, known, coarse=coarse, counts=counts)
    # Where noise is plainly correlated, small wiggles are no guide to its size, but the whole spread is. The
    # second share keeps the rounding of sums of squares from ever passing for a change.
    floor = spread * max(WANDERING * min(max(bounds[0], 0), 1) ** 2, 1e-13 * x.size**2)
    reach = max(x.max() - mean, mean - x.min()) ** 2
    # A mean of rare events is far from Normal until it spans about as many points as their excess kurtosis.
    rarity = float(np.mean(np.square(np.square(x - x.mean()) / spread))) - 3 if coarse and spread else 0.0

    def noise(correlation: float, probability: float, changes: float, fixed: float | None = None) -> Noise:
        frequent = changes > stated.obvious
        if fixed:
            a, b = _pinned(x.size), _pinned(x.size) * fixed
        elif stated.scale:
            a, b = stated.shape or SHAPE, stated.scale
        else:
            a = stated.shape or (max(shape, FIRM) if frequent else shape)
            # Differences of neighbours show only 1 - correlation of the variance.
            b = max(a * variance / (1 - correlation), floor)
        # A rare new level may lie as far out as any point, but frequent ones are spread as the series is.
        levels = stated.sd**2 if stated.sd else max(2 * b / a, spread if frequent else reach)
        count = stated.count or max(b / a / levels, 0 if stated.sd else rarity)
        return Noise(correlation, a, b, count, probability, changes)

    correlated = CORRELATED_COUNTS if counts else CORRELATED
    # Counts with a wandering rate are common, and frequent changes would fit them better than AR(1) does.
    for changes, share in [(stated.obvious, 1.0)] if counts else _paces(stated.obvious, x, bounds[0]):
        overdispersed = OVERDISPERSED if counts and known and variance > known else 0.0
        yield noise(0.0, (1 - correlated) * share * (1 - overdispersed), changes, known)
        if overdispersed:
            yield replace(noise(0.0, (1 - correlated) * share * overdispersed, changes), overdispersed=True)
    # A variance that is held fixed must not be far more than that of the whole series.
    highest = 0 if not spread else 1 - variance / (2 * spread) if coarse else 1
    for correlation in _nearest(np.minimum(bounds if screen else (0, 1), highest)):
        yield noise(correlation, correlated / (len(CORRELATIONS) - 1), 1.0)


def _paces(obvious: int, x: Array, least_correlation: float) -> list[tuple[float, float]]:
    """Return numbers of changes to expect under independent noise, each with its prior probability.

    The scan misses most changes when they come every ten or twenty points. Most stretches then vary about
    as much as the whole series, though it is not smooth; where that is so, they get a hearing of their own.
    """
    if obvious > 2 and least_correlation < 0.5 and robust.variance_within(x) > x.var() / 2:
        return [(obvious, 0.9), (max(x.size / 10, 2.0 * obvious), 0.1)]
    return [(obvious, 1.0)]


def _pinned(size: int) -> float:
    """Return the shape that stands for a known variance: no run of ties can gain 3 in log evidence by it."""
    return max(1000, size**2 / 10)


def _poisson_variance(x: Array) -> float:
    rates = [max(float(np.square(part).mean()) - ANSCOMBE, 0.5 / x.size) for part in robust.stretches(x)]
    return robust.size_biased(np.array([root_moments(rate)[1] for rate in rates]))


def _variance_prior(x: Array, known: float | None, *, coarse: bool, counts: bool) -> tuple[float, float]:
    """Return the shape of the prior on a variance that is inferred, and its scale over that shape."""
    if coarse:
        return _pinned(x.size), max(robust.coarse_variance(x), known or 0) or 1.0
    if counts:
        # Only the rate is to change, so segments are held to about one dispersion.
        return max(SHAPE, x.size / 5), max(robust.trimmed_variance(np.diff(x)) / 2, known or 0)
    # The variance of the whole series' noise, unless one stretch is so quiet that this would rule it out.
    quietest = 2 * robust.quietest_variance(x)
    return SHAPE, known or min(robust.trimmed_variance(np.diff(x)) / 2 or quietest, quietest) or 1.0


def _nearest(bounds: Array) -> tuple[float, ...]:
    """Return the correlations above 0 that are the nearest to some value within ``bounds``."""
    grid = np.array(CORRELATIONS)
    first, last = np.searchsorted((grid[1:] + grid[:-1]) / 2, bounds)
    return CORRELATIONS[max(first, 1) : last + 1]
