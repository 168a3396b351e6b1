"""The posteriors of several arms, on a scale where each density is a smooth hump.

A rate is studied through its logit and a positive quantity through its logarithm, so a density that is
infinite at zero, or holds its mass below the smallest float, needs no special care. Densities are left
unnormalised, with a peak of 1: quadrature normalises them, and no incomplete Beta or Gamma is needed.
"""

from __future__ import annotations

import copy
import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
from scipy import special

from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.numerics.gauss_legendre import NODES

#: Panels first end where a density has fallen as far as a Normal's does at these distances.
_Z = np.array([-46.0, -20, -11, -6, -2, 2, 6, 11, 20, 46])
#: The share of its distance from the peak to which each end is rounded, so that like arms share panels.
_GRAIN = np.array([0.35, 0.6, 0.6, 0.7, 2, 2, 0.7, 0.6, 0.6, 0.35])
_BELOW, _ABOVE = np.where(_Z < 0, -(_Z**2) / 2, 0), np.where(_Z > 0, _Z**2 / 2, 0)
# Densities are cut off here, short of the subnormal floats, which are slow.
_LOG_FLOOR = -690.0
_FLOOR = float(np.exp(_LOG_FLOOR))
#: Above this shape the two terms of a log density cancel, and its series takes over.
_HUGE_SHAPE = 1e8
_LEAST_POWER = 1.1


def _rounded(points: Array, grain: Array) -> Array:
    step = np.exp2(np.floor(np.log2(np.abs(grain))))
    return (np.rint(points / step) * step).ravel()


def _near_peak(direct: Array, d: Array, shape: Array, p: Any) -> Array:
    """Replace a log density near a very narrow peak by its series, in the cumulants of a Bernoulli(p)."""
    v, skew = p * (1 - p), 1 - 2 * p
    near = (shape > _HUGE_SHAPE) & (np.abs(d) < 0.01)
    d = np.where(near, d, 0)
    series = 1 / 2 + d * (skew / 6 + d * ((1 - 6 * v) / 24 + d * skew * (1 - 12 * v) / 120))
    return np.where(near, -shape * (1 - p) * d * d * series, direct)


def _require_light_tails(powers: Array) -> None:
    """Refuse tails that fall so slowly that the expected loss gathers beyond the largest float."""
    if powers.min() < _LEAST_POWER:
        raise InputError(
            f"an arm has too little data for an expected loss: its posterior tail falls as the power "
            f"{powers.min():.6g}, and {_LEAST_POWER} is needed. Raise prior_shape."
        )


class Densities(ABC):
    """One density for each arm, over a position ``t``. Every attribute is an array over the arms."""

    #: Whether the quantity is always above zero.
    positive: ClassVar[bool] = True
    #: Where each density peaks.
    centre: Array
    #: The mean of each arm's quantity.
    means: Array

    @abstractmethod
    def _log_density(self, d: Array) -> Array:
        """Return the log density at distances ``d`` from the peak, whose last axis runs over the arms."""

    @abstractmethod
    def reach(self) -> Array:
        """Return the (arms, 10) distances from the peak at which panels first end."""

    @abstractmethod
    def corner(self) -> float | None:
        """Return the width of the sharpest corner, if a density is far from Normal."""

    @abstractmethod
    def value(self, t: Any) -> Any:
        """Return the quantity at position ``t``."""

    @abstractmethod
    def stretch(self, t: Array) -> Array:
        """Return the derivative of ``value``."""

    @abstractmethod
    def lifted(self, t: Array, lift: float, relative: bool) -> Array:
        """Return the position of ``value(t)`` raised by ``lift``; infinite where that is out of range."""

    @abstractmethod
    def reciprocal_means(self) -> Array:
        """Return the mean of one over each arm's quantity; NaN if it does not exist."""

    def unlifted(self, t: Array, lift: float, relative: bool) -> Array:
        """Return the positions that ``lifted`` takes to ``t``, and any at which it has a corner."""
        return self.lifted(t, -lift / (1 + lift) if relative else -lift, relative)

    @np.errstate(invalid="ignore")
    def gaps(self, arm: int) -> Array:
        """Return the mean of ``arm`` minus the mean of each arm."""
        gaps = self.means[arm] - self.means
        gaps[arm] = 0
        return gaps

    def take(self, arms: Any) -> Self:
        """Return the densities of some of the arms."""
        some = copy.copy(self)
        vars(some).update({name: column[arms] for name, column in vars(self).items()})
        return some

    def edges(self, reach: Array, *more: float) -> Array:
        """Return sorted ends of panels, close enough that every arm's hump and corners are seen."""
        centre = self.centre[:, None]
        points = _rounded(centre + reach, reach * _GRAIN)
        if corner := self.corner():
            rungs = corner * 4.0 ** np.arange(math.log(np.abs(reach).max() / corner, 4))
            rungs = np.concatenate([-rungs, rungs])
            ladder = _rounded(centre + rungs, rungs)
            points = np.append(points, ladder[(ladder > points.min()) & (ladder < points.max())])
        return np.array(sorted({*points.tolist(), *more}))

    def density(self, starts: Array, widths: Array) -> Array:
        """Return the (arms, panels, nodes) densities, multiplied by the widths of the panels."""
        # Subtracting the peak first keeps the nodes evenly placed, however narrow the panel.
        d = (starts - self.centre[:, None, None]) + widths * NODES
        values = np.maximum(self._log_density(d.T).T, _LOG_FLOOR)
        np.exp(values, out=values)
        values -= _FLOOR
        values *= widths
        return values


class BetaDensities(Densities):
    """Rates that are Beta(a, b), over their logits."""

    def __init__(self, a: Array, b: Array) -> None:
        self.a, self.b, self.total = a, b, a + b
        self.least = np.minimum(a, b)
        self.centre, self.means = np.log(a / b), a / self.total

    def _log_density(self, d: Array) -> Array:
        # Mirrored so that the smaller shape leads, the two terms cancel least.
        d = d * np.copysign(1.0, self.b - self.a)
        p, far = self.least / self.total, d.max(initial=0) > 600
        rise = np.log1p(p * np.expm1(np.minimum(d, 600.0) if far else d))
        direct = self.least * d - self.total * (rise + np.maximum(d - 600, 0) if far else rise)
        return _near_peak(direct, d, self.least, p) if max(self.least.tolist()) > _HUGE_SHAPE else direct

    def reach(self) -> Array:
        below, above = 1 / self.a[:, None], 1 / self.b[:, None]
        return np.sqrt(below + above) * _Z + below * _BELOW + above * _ABOVE

    def corner(self) -> float | None:
        return 2.0 if min(self.least.tolist()) < 2 else None

    def gaps(self, arm: int) -> Array:
        return (self.a[arm] * self.b - self.a * self.b[arm]) / (self.total[arm] * self.total)

    def value(self, t: Any) -> Any:
        return special.expit(t)

    def stretch(self, t: Array) -> Array:
        odds = np.exp(-np.abs(t))
        return odds / np.square(1 + odds)

    @np.errstate(divide="ignore")
    def lifted(self, t: Array, lift: float, relative: bool) -> Array:
        if lift == 0:
            return t
        if relative:
            log_rate = np.minimum(special.log_expit(t) + np.log1p(lift), 0)
            return log_rate - np.log(np.abs(np.expm1(log_rate)))
        rate, rest = special.expit(t) + lift, special.expit(-t) - lift
        return np.log(np.maximum(rate, 0)) - np.log(np.maximum(rest, 0))

    @np.errstate(divide="ignore")
    def reciprocal_means(self) -> Array:
        return 1 + self.b / np.maximum(self.a - 1, 0)


class GammaDensities(Densities):
    """Quantities that are Gamma(shape, rate), or with ``inverse`` its reciprocal, over their logarithms."""

    def __init__(self, shape: Array, rate: Array, *, inverse: bool = False) -> None:
        self.shape, self.sign = shape, np.full(len(shape), -1.0 if inverse else 1.0)
        self.centre = self.sign * np.log(shape / rate)
        with np.errstate(divide="ignore"):
            self.means = rate / np.maximum(shape - 1, 0) if inverse else shape / rate
        if inverse:
            _require_light_tails(np.where(shape > 1, shape, np.inf))

    def _log_density(self, d: Array) -> Array:
        d = np.minimum(d * self.sign, 600.0)
        direct = self.shape * (d - np.expm1(d))
        return _near_peak(direct, d, self.shape, 0.0) if self.shape.max() > _HUGE_SHAPE else direct

    def reach(self) -> Array:
        spread = 1 / self.shape[:, None]
        normal = np.sqrt(spread) * _Z
        reach = np.where(_Z < 0, normal + spread * _BELOW, np.log1p(np.abs(normal) + spread * _ABOVE))
        reach[:, -1] *= 1.25  # The steep side must still be covered once its end is rounded.
        return reach if self.sign[0] > 0 else -reach[:, ::-1]

    def corner(self) -> float | None:
        return 2.0 if self.shape.min() < 2 else None

    @np.errstate(over="ignore")
    def value(self, t: Any) -> Any:
        return np.exp(t)

    def stretch(self, t: Array) -> Array:
        return np.exp(np.minimum(t, 700.0))

    @np.errstate(divide="ignore")
    def lifted(self, t: Array, lift: float, relative: bool) -> Array:
        if relative or lift == 0:
            return t + np.log1p(lift)
        return np.log(np.maximum(self.value(t) + lift, 0))

    @np.errstate(divide="ignore")
    def reciprocal_means(self) -> Array:
        return np.exp(-self.centre) * np.where(self.sign > 0, self.shape / np.maximum(self.shape - 1, 0), 1)


class StudentDensities(Densities):
    """Quantities that follow Student's t, measured from the middle of the narrowest."""

    positive = False

    def __init__(self, df: Array, loc: Array, scale: Array) -> None:
        _require_light_tails(df)
        self.df, self.scale = df, scale
        self.means, self.origin = loc, np.full(len(loc), loc[np.argmin(scale)])
        self.centre = loc - self.origin

    @np.errstate(over="ignore")
    def _log_density(self, d: Array) -> Array:
        return -(self.df + 1) / 2 * np.log1p(np.square(d / self.scale) / self.df)

    def reach(self) -> Array:
        df = self.df[:, None]
        growth = np.minimum(_Z**2 / (df + 1), 700.0)
        return np.sign(_Z) * self.scale[:, None] * np.sqrt(df) * np.sqrt(np.expm1(growth))

    def corner(self) -> float | None:
        return float(self.scale.min()) if self.df.min() < 200 else None

    def value(self, t: Any) -> Any:
        return self.origin[0] + t

    def stretch(self, t: Array) -> Array:
        return np.ones_like(t)

    @np.errstate(over="ignore")
    def lifted(self, t: Array, lift: float, relative: bool) -> Array:
        return t + lift * (np.abs(self.value(t)) if relative else 1)

    @np.errstate(all="ignore")
    def unlifted(self, t: Array, lift: float, relative: bool) -> Array:
        if not relative:
            return t - lift
        origin = self.origin[:1]
        return np.concatenate([(t - lift * origin) / (1 + lift), (t + lift * origin) / (1 - lift), -origin])

    def reciprocal_means(self) -> Array:
        return np.full(len(self.df), np.nan)
