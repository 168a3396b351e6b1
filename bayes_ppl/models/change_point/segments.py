"""The evidence and posterior of a stretch of a series that holds no change.

Models with one change, with many, and the online form all build on these conjugate families.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.distributions.continuous import Beta, Gamma, InverseGamma, Normal, StudentT
from bayes_ppl.distributions.counts import NegativeBinomial
from bayes_ppl.distributions.discrete import BetaBinomialCount, Binomial, Poisson
from bayes_ppl.numerics.special import LOG_2PI, centre, log_beta_density, log_rising, stirling_remainder

#: An answer is refused if rounding could move a probability by more than this.
MOST_ROUNDING = 1e-4


def rounding(size: float) -> float:
    """Return the error that rounding may leave in differences of scores of this ``size``."""
    return 4 * math.ulp(1.0) * abs(size)


def refuse_rounding(error: float, size: float) -> None:
    """Refuse an answer whose probabilities may be off by ``error``, if that is too much."""
    if not (error <= MOST_ROUNDING and math.isfinite(size)):
        raise InputError(
            "the series must fit the model well enough for rounding not to place a change; got log weights "
            f"of size {abs(size):.1e}. Check the noise level and the prior against the units of the data."
        )


class Stats(NamedTuple):
    """Of each of some segments: its number of points, their mean, and their sum of squares about it.

    Means are measured from the family's ``origin``, so that a large offset costs no digits. Counts may
    have ``sizes``, their exposures or trials: ``n`` is then the total size, and the mean is the rate.
    """

    n: Any
    mean: Any
    squares: Any

    @classmethod
    def of(cls, x: Array, origin: float, sizes: Array | None = None) -> Stats:
        """Return the statistics of one segment without missing values."""
        if sizes is not None and x.size:
            return cls(float(sizes.sum()), float(x.sum() / sizes.sum()), 0.0)
        return cls(float(x.size), *centre(x, origin))

    def at(self, index: Any) -> Stats:
        """Return the segments that ``index`` selects."""
        return Stats(self.n[index], self.mean[index], self.squares[index])

    def joined(self, other: Stats) -> Stats:
        """Return the statistics of these points together with those of ``other``."""
        n = self.n + other.n
        gap = other.mean - self.mean
        step = other.n / (n + 1e-300) * gap
        return Stats(n, self.mean + step, step * gap * self.n + self.squares + other.squares)


def part_of(sizes: Array | None, index: Any) -> Array | None:
    """Return the sizes that ``index`` selects, if there are any."""
    return None if sizes is None else sizes[index]


def origin_for(low: float, high: float) -> float:
    """Return the point of a range nearest to 0: subtracting it makes no number in the range larger."""
    return min(max(0.0, low), high)


@dataclass(frozen=True, kw_only=True)
class Segments(ABC):
    """A likelihood with its conjugate prior. ``table`` may hold ``_of_length`` for 0, 1, 2, ... points."""

    origin: float = 0.0
    table: tuple[Array, ...] | None = field(default=None, repr=False)

    #: Whether the score of a split needs true sums of squares, and not just their total less a constant.
    needs_squares: ClassVar[bool] = False

    def _of_length(self, n: Any) -> tuple[Any, ...]:
        """Return the costly terms of the score that depend on the number of points alone."""
        return ()

    def _terms(self, n: Any) -> tuple[Any, ...]:
        if self.table is None:
            return self._of_length(n)
        index = np.asarray(n).astype(np.intp)
        return tuple(column.take(index, mode="clip") for column in self.table)

    def tabulated(self, longest: int) -> Self:
        """Return this family, made quicker for scoring many segments of up to ``longest`` points."""
        return replace(self, table=self._of_length(np.arange(longest + 1.0)))

    def near(self, x: Array, sizes: Array | None = None) -> Self:
        """Return this family with its arithmetic centred on data like ``x``, which changes no answer."""
        return replace(self, origin=origin_for(x.min(), x.max()))

    @abstractmethod
    def score(self, stats: Stats) -> Any:
        """Return each segment's log evidence, less ``constant`` of its points."""

    @abstractmethod
    def constant(self, x: Array, sizes: Array | None = None) -> float:
        """Return the part of the log evidence that is a sum over points, and so ignores the changes."""

    @abstractmethod
    def level(self, stats: Stats) -> Distribution:
        """Return the posterior of each segment's mean or rate."""

    @abstractmethod
    def predictive(self, stats: Stats) -> Distribution:
        """Return the distribution of one more point in each segment."""

    def ceiling(self, stats: Stats, added: Array) -> Array | None:
        """Return a bound on the score with ``added`` more points, convex in their number, if one is known."""
        return None

    def split_score(self, before: Stats, after: Stats) -> Any:
        """Return the score of a series made of two segments."""
        return self.score(before) + self.score(after)

    def log_evidence(self, x: Array, split: int, sizes: Array | None = None) -> float:
        """Return, to full precision, the log evidence of the ``split`` first points and the rest."""
        sides = (
            Stats.of(x[part], self.origin, part_of(sizes, part))
            for part in (slice(split), slice(split, None))
        )
        return float(self.split_score(*sides) + self.constant(x, sizes))


@dataclass(frozen=True, kw_only=True)
class _Gaussian(Segments):
    """A mean whose prior is Normal(prior_mean, variance / prior_count)."""

    prior_mean: float
    prior_count: float

    def _of_length(self, n: Any) -> tuple[Any, ...]:
        widening = n / self.prior_count + 1
        return n / widening, -0.5 * np.log(widening)

    def _misfit(self, stats: Stats, weight: Any) -> Any:
        return np.square(stats.mean - (self.prior_mean - self.origin)) * weight + stats.squares

    def mean_given(self, stats: Stats, variance: Any) -> Normal:
        """Return the posterior of each segment's mean, given the variance of the noise."""
        count = self.prior_count + stats.n
        gap = stats.mean - (self.prior_mean - self.origin)
        loc = np.where(
            stats.n > self.prior_count,
            self.origin + (stats.mean - self.prior_count / count * gap),
            self.prior_mean + stats.n / count * gap,
        )
        return Normal(loc, np.sqrt(variance / count))


@dataclass(frozen=True, kw_only=True)
class KnownNoise(_Gaussian):
    """Gaussian noise of known ``variance`` about an unknown mean."""

    variance: float

    def score(self, stats: Stats) -> Any:
        weight, occam = self._terms(stats.n)
        return self._misfit(stats, weight) * (-0.5 / self.variance) + occam

    def ceiling(self, stats: Stats, added: Array) -> Array:
        """More points cannot lower the misfit."""
        return self.score(stats) + 0 * added

    def constant(self, x: Array, sizes: Array | None = None) -> float:
        return -x.size * (LOG_2PI + math.log(self.variance)) / 2

    def level(self, stats: Stats) -> Normal:
        return self.mean_given(stats, self.variance)

    def predictive(self, stats: Stats) -> Normal:
        mean = self.level(stats)
        return Normal(mean.loc, np.sqrt(mean.sd**2 + self.variance))


@dataclass(frozen=True, kw_only=True)
class UnknownNoise(_Gaussian):
    """Gaussian noise whose variance is InverseGamma(prior_shape, prior_scale), afresh in each segment.

    Methods that take ``sharing`` pool the variance with those other segments.
    """

    prior_shape: float
    prior_scale: float

    needs_squares = True

    def _of_length(self, n: Any) -> tuple[Any, ...]:
        weight, occam = super()._of_length(n)
        return weight, occam + log_rising(self.prior_shape, n / 2)

    def _fit(self, n: Any, misfit: Any) -> Any:
        return np.log1p(misfit * (0.5 / self.prior_scale)) * (-0.5 * n - self.prior_shape)

    def score(self, stats: Stats) -> Any:
        weight, rest = self._terms(stats.n)
        return self._fit(stats.n, self._misfit(stats, weight)) + rest

    def ceiling(self, stats: Stats, added: Array) -> Array:
        """More points cannot lower the misfit."""
        n = stats.n + added
        return self._fit(n, self._misfit(stats, self._terms(stats.n)[0])) + self._terms(n)[1]

    def constant(self, x: Array, sizes: Array | None = None) -> float:
        return -x.size * (LOG_2PI + math.log(self.prior_scale)) / 2

    def variance(self, *sharing: Stats) -> InverseGamma:
        """Return the posterior of the variance that the segments in ``sharing`` have in common."""
        misfit = sum(self._misfit(each, _Gaussian._of_length(self, each.n)[0]) for each in sharing)
        n = sum(each.n for each in sharing)
        return InverseGamma(self.prior_shape + n / 2, self.prior_scale + misfit / 2)

    def level(self, stats: Stats, *sharing: Stats) -> StudentT:
        variance = self.variance(stats, *sharing)
        mean = self.mean_given(stats, variance.scale / variance.alpha)
        return StudentT(2 * variance.alpha, mean.loc, mean.sd)

    def predictive(self, stats: Stats, *sharing: Stats) -> StudentT:
        mean = self.level(stats, *sharing)
        return StudentT(mean.df, mean.loc, mean.scale * np.sqrt(self.prior_count + stats.n + 1))


@dataclass(frozen=True, kw_only=True)
class SharedNoise(UnknownNoise):
    """As ``UnknownNoise``, but the two sides of a split have one variance."""

    def split_score(self, before: Stats, after: Stats) -> Any:
        n, misfit, occam = np.max(before.n + after.n), 0.0, 0.0
        for side in (before, after):
            weight, penalty = _Gaussian._of_length(self, side.n)
            misfit, occam = misfit + self._misfit(side, weight), occam + penalty
        return self._fit(n, misfit) + occam + log_rising(self.prior_shape, n / 2)


@dataclass(frozen=True, kw_only=True)
class CountNoise(Segments):
    """Counts with a rate. The score is the evidence over the likelihood at the rate ``reference``.

    That is prior over posterior density there. Written as a deviance, it keeps its digits when counts are
    huge.
    """

    reference: float

    @abstractmethod
    def predictive(self, stats: Stats, size: Any = 1.0) -> Distribution:
        """Return the distribution of one more count in each segment, of this exposure or number of trials."""

    def near(self, x: Array, sizes: Array | None = None) -> Self:
        return replace(self, reference=float(self.level(Stats.of(x, 0.0, sizes)).mean()))

    def log_evidence(self, x: Array, split: int, sizes: Array | None = None) -> float:
        sides = ((x[part], part_of(sizes, part)) for part in (slice(split), slice(split, None)))
        return sum(Segments.log_evidence(self.near(y, each), y, 0, each) for y, each in sides)


@dataclass(frozen=True, kw_only=True)
class PoissonNoise(CountNoise):
    """Poisson counts whose rate is Gamma(prior_shape, prior_rate)."""

    prior_shape: float
    prior_rate: float

    @cached_property
    def _remainders(self) -> Array:
        shapes = self.prior_shape + np.arange(4096.0)
        return np.append(stirling_remainder(shapes)[:-1] - 1 / 12 / shapes[:-1], 0)

    def _surprise(self, n: Any, total: Any) -> Any:
        """Return minus the log posterior density at ``reference``, up to a constant."""
        shape, expected = self.prior_shape + total, (self.prior_rate + n) * self.reference
        excess = shape - expected
        # The ratio of the larger to the smaller is at least 1, where log1p is exact.
        log_ratio = np.copysign(np.log1p(np.abs(excess) / np.minimum(shape, expected)), excess)
        remainder = self._remainders.take(np.minimum(total, 4095).astype(np.intp)) + 1 / 12 / shape
        return shape * log_ratio - excess - 0.5 * np.log(shape) + remainder

    def score(self, stats: Stats) -> Any:
        return self._surprise(stats.n, np.rint(stats.n * stats.mean)) - self._surprise(0.0, 0.0)

    def constant(self, x: Array, sizes: Array | None = None) -> float:
        if sizes is not None:
            return float(Poisson(self.reference * sizes).logpdf(x).sum())
        values, times = np.unique(x, return_counts=True)
        return float(Poisson(self.reference).logpdf(values) @ times)

    def level(self, stats: Stats) -> Gamma:
        return Gamma(self.prior_shape + np.rint(stats.n * stats.mean), self.prior_rate + stats.n)

    def predictive(self, stats: Stats, size: Any = 1.0) -> NegativeBinomial:
        rate = self.level(stats)
        return NegativeBinomial(rate.alpha, size / rate.rate)


@dataclass(frozen=True, kw_only=True)
class BinomialNoise(CountNoise):
    """Successes out of trials, whose rate is Beta(alpha, beta)."""

    alpha: float
    beta: float

    def near(self, x: Array, sizes: Array | None = None) -> Self:
        return replace(self, reference=min(super().near(x, sizes).reference, 1 - 2.0**-53))

    def score(self, stats: Stats) -> Any:
        rate = self.level(stats)
        before = log_beta_density(self.reference, self.alpha, self.beta)
        return before - log_beta_density(self.reference, rate.alpha, rate.beta)

    def constant(self, x: Array, sizes: Array | None = None) -> float:
        return float(Binomial(1 if sizes is None else sizes, self.reference).logpdf(x).sum())

    def level(self, stats: Stats) -> Beta:
        successes = np.rint(stats.n * stats.mean)
        return Beta(self.alpha + successes, self.beta + (stats.n - successes))

    def predictive(self, stats: Stats, size: Any = 1.0) -> BetaBinomialCount:
        rate = self.level(stats)
        return BetaBinomialCount(size, rate.alpha, rate.beta)
