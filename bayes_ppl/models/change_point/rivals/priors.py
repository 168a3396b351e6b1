"""The accounts of a series that are weighed, and their priors. Both engines start from these.

An account is a choice of a ``Reading``, such as one without outliers, of a ``Noise`` and of a ``Form``.
Whatever the user did not state follows the points that the reading keeps, so an outlier moves no prior.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from bayes_ppl.core.inputs import Array
from bayes_ppl.models.change_point.rivals import robust
from bayes_ppl.models.change_point.rivals.roots import Roots

#: The default shape of the prior on a variance: the least that leaves every posterior sd finite.
SHAPE = 2.0
#: The shape among frequent changes, where no segment can pay for a variance of its own.
FIRM = 10.0
#: Evenly spaced in artanh, so the variance of a long mean is never more than 1.42 times that of the nearest.
CORRELATIONS = tuple(np.tanh(0.35 * np.arange(8)).tolist())
#: The prior sd of a slope or a bend over the whole series, in prior sds of a level.
STEEPNESS = 4.0
#: Prior probabilities: the textbook's assumption is the likeliest in each case.
CORRELATED, TREND, SLOPED = 0.3, 0.2, 0.15
#: A trend is likelier where no wandering level is weighed, as it must stand for that too.
TREND_ALONE = 0.25
#: Those of a curve, by degree. Eight follows growth, decay and saturation to a hundredth of their range.
CURVED = {2: 0.02, 4: 0.003, 8: 0.003}
HIGHEST = max(CURVED)
#: Real counts are seldom independent and Poisson, so each rival has even odds.
CORRELATED_COUNTS, OVERDISPERSED = 0.5, 0.5
#: The share of a smooth series' variance that its noise is expected to hold.
SMOOTH = 0.1
#: The correlations of a level that wanders beneath independent noise, and its shares of their whole variance.
WANDERS = tuple(
    (correlation, share) for correlation in (0.8, 0.9, 0.96, 0.99) for share in (0.2, 0.45, 0.7, 0.88)
)
#: The prior probability of each of those.
WANDERING = 0.002
#: The most points for which that is weighed, as it takes 200 bytes for each.
LONGEST_WANDERING = 5_000_000


class Form(NamedTuple):
    """Whether the series changes, and the degree of its segments: None if each may be flat or sloped."""

    changes: bool
    degree: int | None
    #: The prior probability, given whether it changes.
    share: float


ONE_CHANGE = Form(True, 0, 1 - SLOPED), Form(True, 1, SLOPED)
MANY_CHANGES = (Form(True, None, 1.0),)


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


@dataclass(frozen=True, eq=False)
class Source:
    """A series on the scale of the rivals, with the time of each row from 0 to 1."""

    values: Array
    clock: Array
    stated: Stated
    #: The scale of counts, and the relative precision of each value where their sizes differ.
    roots: Roots | None = None
    weights: Array | None = None
    #: Whether a season was taken out, and whether the values were coarse before any such adjustment.
    seasonal: bool = False
    coarse: bool = False
    #: Whether to weigh a wandering level, and noise that is uneven, heavy-tailed or skewed.
    more_rivals: bool = True

    @property
    def steady(self) -> list[Form]:
        """The forms without a change."""
        trend = TREND if self.more_rivals else TREND_ALONE
        shares = {0: 1 - trend - sum(CURVED.values()), 1: trend, **CURVED}
        return [Form(False, degree, share) for degree, share in shares.items()]

    def evened(self, rows: Array) -> Array:
        """Return some values as they would be if all were as precise, for the scans that set priors."""
        x = self.values[rows]
        if self.weights is None:
            return x
        level = robust.wide_median(x)
        return level + (x - level) * np.sqrt(self.weights[rows])


class Skew(NamedTuple):
    """The cube root of the distance from ``end``, with slope about 1 at the distance ``unit``."""

    sign: int
    end: float
    unit: float

    def straightened(self, x: Array) -> Array:
        """Return ``x`` on this scale."""
        return 3 * self.unit * np.cbrt((x - self.end) / self.unit)

    def log_jacobian(self, x: Array) -> float:
        """Return the sum of the log slopes at ``x``."""
        return -2 / 3 * float(np.log(self.sign * (x - self.end) / self.unit).sum())


@dataclass(frozen=True)
class Noise:
    """Noise of variance InverseGamma(shape, scale), about levels of variance ``variance / count``.

    A ``share`` of it is AR(1), and the rest is independent.
    """

    correlation: float
    shape: float
    scale: float
    count: float
    probability: float
    #: The number of changes to expect, where there may be many.
    changes: float = 1.0
    overdispersed: bool = False
    share: float = 1.0

    @cached_property
    def gain(self) -> float:
        """The part of a surprise that the Kalman filter, once settled, puts down to the AR(1) share."""
        return 1.0 if self.share == 1 else self._doubt / (self._doubt + 1 - self.share)

    @property
    def explained(self) -> float:
        """The variance of that filter's estimate, over the whole variance."""
        return 1.0 if self.share == 1 else (self.share - self._doubt) / self.correlation**2

    @property
    def _doubt(self) -> float:
        fresh = 1 - self.correlation**2
        half = fresh * (1 - 2 * self.share) / 2
        return math.sqrt(half**2 + fresh * self.share * (1 - self.share)) - half

    @property
    def sloped(self) -> float:
        """The chance that one of many segments has a slope: a series that wanders as often drifts."""
        return 0.5 if self.correlation else SLOPED


@dataclass(frozen=True, eq=False)
class Reading:
    """A series without the points at ``outliers``, which are Cauchy(``mean``, ``outlier_scale``) instead.

    ``positions`` are the rows of the ``values`` that remain, and ``weights`` divide the variance of each
    one's fresh noise. ``kind`` names any rival besides outliers. Under a ``skew`` the values are on its
    scale, and levels are reported from the ``plain`` reading.
    """

    source: Source
    positions: Array
    values: Array
    weights: Array | None
    mean: float
    noises: tuple[Noise, ...]
    outliers: Array
    outlier_scale: float
    log_prior: float
    kind: str = ""
    skew: Skew | None = None
    plain: Reading | None = None

    @cached_property
    def clock(self) -> Array:
        """The times of the values."""
        return self.source.clock[self.positions]

    def gains(self, noise: Noise) -> Array:
        """Return the filter's gain at each value. A level wanders as far whatever a row's size."""
        if self.weights is None or noise.share == 1:
            return np.full(self.values.size, noise.gain)
        return np.minimum(noise.gain * np.sqrt(self.weights), 1)

    @property
    def log_rest(self) -> float:
        """What the outliers and the scale add to the log evidence of the values."""
        if self.skew and self.plain:
            return self.skew.log_jacobian(self.plain.values)
        away = np.hypot(1, (self.source.values[self.outliers] - self.mean) / self.outlier_scale)
        return -float(np.sum(2 * np.log(away) + math.log(math.pi * self.outlier_scale)))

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


def noises(
    source: Source, x: Array, mean: float, bounds: tuple[float, float], *, screen: bool
) -> tuple[Noise, ...]:
    """Return the noises to weigh for ``x``; with ``screen``, only correlations within ``bounds``."""
    found = list(_noises(source, x, mean, bounds, screen))
    total = sum(noise.probability for noise in found)
    return tuple(replace(noise, probability=noise.probability / total) for noise in found)


def _noises(
    source: Source, x: Array, mean: float, bounds: tuple[float, float], screen: bool
) -> Iterator[Noise]:
    stated, counts = source.stated, source.roots is not None
    coarse, spread = source.coarse or robust.is_coarse(x), float(x.var())
    known = source.roots.variance(x) if source.roots else stated.variance
    shape, variance = _variance_prior(x, known, coarse=coarse, counts=counts)
    if source.weights is not None:
        # Weights only roughly suit each noise. Where sizes drift, what they miss is a slow change of
        # variance, from which segments must gain no more in a long series than in a short one.
        shape = max(shape, x.size**2 / 200)
    # Where noise is plainly correlated, small wiggles are no guide to its size, but the whole spread is. The
    # second share keeps the rounding of sums of squares from ever passing for a change.
    floor = spread * max(SMOOTH * min(max(bounds[0], 0), 1) ** 2, 1e-13 * x.size**2)
    reach = max(x.max() - mean, mean - x.min()) ** 2
    rarity = _rarity(x, skewed=source.more_rivals) if coarse and spread else 0.0

    def noise(
        correlation: float, probability: float, changes: float, fixed: float | None = None, share: float = 1.0
    ) -> Noise:
        frequent = changes > stated.obvious
        if fixed:
            a, b = _pinned(x.size), _pinned(x.size) * fixed
        elif stated.scale:
            a, b = stated.shape or SHAPE, stated.scale
        else:
            a = stated.shape or (max(shape, FIRM) if frequent else shape)
            # Differences of neighbours show only what their correlation leaves of the variance.
            b = max(a * variance / (1 - share * correlation), floor)
        # A rare new level may lie as far out as any point, but frequent ones are spread as the series is.
        levels = stated.sd**2 if stated.sd else max(2 * b / a, spread if frequent else reach)
        count = stated.count or max(b / a / levels, 0 if stated.sd else rarity)
        return Noise(correlation, a, b, count, probability, changes, share=share)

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
    # Noise this slight beside the whole spread hides no wandering, and running sums would lose its digits.
    if source.more_rivals and 12 <= x.size <= LONGEST_WANDERING and 0 < spread < 1000 * variance:
        for correlation, share in robust.likeliest_wanders(x, WANDERS):
            if correlation * share < highest:
                yield noise(correlation, WANDERING, 1.0, share=share)


def _rarity(x: Array, *, skewed: bool) -> float:
    """Return how many points a mean of rare events needs to be Normal as far out as a search looks."""
    scores = (x - x.mean()) / x.std()
    squares = np.square(scores)
    skewness = squares @ scores / x.size if skewed else 0
    return float(max(squares @ squares / x.size - 3, skewness**2 * math.log(x.size) / 2))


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
